// Dates and times as people type them, turned into ISO's spelling, which the server reads.

export const ISO = /^(\d{4}-\d\d-\d\d([T ]\d\d:[\d:.,+Z-]+)?|\d\d:\d\d(:[\d.]+)?)$/;

const MONTHS = [
  "january", "february", "march", "april", "may", "june",
  "july", "august", "september", "october", "november", "december",
];
// A zone is dropped, because a model goes by the local clock.
const CLOCK = new RegExp(
  String.raw`(?:^|,? (?:at )?|T)(\d\d?)(?=:| ?[ap]m)(?::(\d\d)(?::(\d\d)(?:[.,]\d+)?)?)?` +
    String.raw` ?([ap]m)? ?(?:Z|UTC|[A-Z]{2,4}T)? ?(?:[+-]\d\d?(?::?\d\d)?)?(?: \(.*\))?$`,
  "i",
);
const WEEKDAY = /^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /i;

const padded = (number) => `${Number(number ?? 0)}`.padStart(2, "0");

/** What the text could mean: nothing, one moment, or two if `order` leaves the day in doubt. */
export function datesOf(text, order) {
  const clock = CLOCK.exec(text);
  const time = clock && timeOf(clock);
  if (clock && (!time || !clock.index)) return time ? [time] : [];
  const days = daysOf(text.slice(0, clock?.index).replace(WEEKDAY, ""), order);
  return days.map((day) => (ISO.test(text) ? text : time ? `${day}T${time}` : day));
}

/** In words, which nobody can take the wrong way round. */
export function inWords(iso) {
  const [, year, month, day, time] = /^(?:(\d{4})-(\d\d)-(\d\d))?[T ]?(.*)/.exec(iso);
  const name = year && MONTHS[month - 1].replace(/./, (letter) => letter.toUpperCase());
  return [year && `${Number(day)} ${name} ${year}`, time].filter(Boolean).join(", ");
}

function timeOf([, hour, minute = 0, second = 0, half]) {
  if (hour > (half ? 12 : 23) || minute > 59 || second > 59) return null;
  const hours = half ? (hour % 12) + (/p/i.test(half) ? 12 : 0) : hour;
  return [hours, minute, second].map(padded).join(":");
}

function daysOf(text, order) {
  const spaced = text.replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3");
  const parts = spaced.replace(/(?<=\d)(st|nd|rd|th)/, "").split(/[-/., ]+/);
  if (parts.length !== 3) return [];
  const [a, b, c] = parts;
  if (/^\d{4}$/.test(a)) return dayOf(a, b, c);
  const [dayFirst, monthFirst] = [dayOf(c, b, a), dayOf(c, a, b)];
  if (!dayFirst.length || !monthFirst.length) return [...dayFirst, ...monthFirst];
  if (order === "day-first" || text.includes(".")) return dayFirst;
  return order === "month-first" ? monthFirst : [...new Set([...dayFirst, ...monthFirst])];
}

function dayOf(year, month, day) {
  if (!/^(\d\d){1,2}$/.test(year) || !/^\d\d?$/.test(day)) return [];
  const named = month.length > 2 && MONTHS.findIndex((m) => m.startsWith(month.toLowerCase())) + 1;
  const century = year.length === 4 ? "" : year > 68 ? "19" : "20";
  const iso = `${century}${year}-${padded(named || month)}-${padded(day)}`;
  return new Date(iso).toJSON()?.startsWith(iso) ? [iso] : [];
}
