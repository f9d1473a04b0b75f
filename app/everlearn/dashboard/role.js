// What the page's key may do, so that nothing is offered which the server would refuse.

/** Each may do all that those before it may. Only an owner's key is for every model name. */
const ROLES = ["read", "teach", "manage", "owner"];

let role = "read";

/** The list of models comes with the role of the key that asked for it. */
export function noteRole(response) {
  role = response.headers.get("Everlearn-Role") ?? role;
}

const atLeast = (needed) => () => ROLES.indexOf(role) >= ROLES.indexOf(needed);

export const mayTeach = atLeast("teach");
export const mayManage = atLeast("manage");
export const isOwner = atLeast("owner");
