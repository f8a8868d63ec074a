# Any base with Python 3.15 or later and bash will do.
ARG BASE=python:3.15-slim

FROM ${BASE} AS build
WORKDIR /source
RUN python3 -m venv /opt/venv
COPY requirements.txt ./
RUN /opt/venv/bin/pip install --no-cache-dir --require-hashes -r requirements.txt
COPY . ./
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps --no-build-isolation . \
    && /opt/venv/bin/pip uninstall --yes hatchling editables setuptools pip

FROM ${BASE}
COPY --from=build /opt/venv /opt/venv
RUN useradd --uid 10001 --user-group --home-dir /var/lib/potluck --no-create-home potluck \
    && install -d -o potluck -g potluck -m 700 /var/lib/potluck
ENV PATH=/opt/venv/bin:$PATH \
    POTLUCK_HOME=/var/lib/potluck \
    POTLUCK_IMAGE_DIR=/var/lib/potluck/images \
    POTLUCK_SANDBOX=docker \
    POTLUCK_CONTAINER=1
USER 10001:10001
WORKDIR /var/lib/potluck
VOLUME /var/lib/potluck
HEALTHCHECK --interval=60s --timeout=15s --start-period=30s CMD ["potluck", "status"]
ENTRYPOINT ["potluck"]
CMD ["run"]
