ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/everlearn
COPY requirements/image.txt /src/
RUN /opt/everlearn/bin/pip install --no-cache-dir -r /src/image.txt
COPY pyproject.toml README.md /src/
COPY app /src/app
COPY migrations /src/migrations
# EXTRAS=text adds pretrained sentence encoders. arro3 goes, as the server reads no Parquet.
ARG EXTRAS=postgres
RUN /opt/everlearn/bin/pip install --no-cache-dir "/src[${EXTRAS}]" \
    && /opt/everlearn/bin/pip uninstall --yes arro3-core arro3-io pip setuptools \
    && find /opt/everlearn -type d -name tests -prune -exec rm -r {} +

FROM ${BASE}
RUN useradd --uid 10001 --home-dir /data everlearn && install -d -m 700 -o everlearn /data
COPY --from=build /opt/everlearn /opt/everlearn
ENV PATH=/opt/everlearn/bin:$PATH EVERLEARN_HOST=0.0.0.0 EVERLEARN_DATA=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.getenv('EVERLEARN_PORT', 8000))); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
CMD ["everlearn", "serve"]
