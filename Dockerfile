ARG BASE=python:3.12-slim

FROM ${BASE} AS build
WORKDIR /build
COPY constraints.txt pyproject.toml ./
# The dependencies first, so that a change to the code leaves their layer cached.
# The usual build of polars needs AVX2, so its build for older CPUs goes in beside it.
RUN python -m venv /opt/ccrwatch/venv \
 && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
 && /opt/ccrwatch/venv/bin/pip install --no-cache-dir --only-binary :all: -c constraints.txt -r requirements.txt 'polars[rtcompat]'
COPY README.md ./
COPY ccrwatch ccrwatch
COPY ingest ingest
COPY model model
COPY worker worker
RUN /opt/ccrwatch/venv/bin/pip install --no-cache-dir --no-deps .
COPY deploy/image/ccrwatch deploy/image/with-kernels /opt/ccrwatch/bin/
COPY deploy/image/compile_kernels.py deploy/image/
RUN /opt/ccrwatch/bin/with-kernels --build deploy/image/compile_kernels.py

FROM ${BASE}
COPY --from=build /opt/ccrwatch /opt/ccrwatch
# The base ships no bytecode for the standard library, and a read-only container cannot write any.
RUN /opt/ccrwatch/venv/bin/ccrwatch run --help > /dev/null
# Loopback inside a container is out of reach of probes and Prometheus.
ENV PATH=/opt/ccrwatch/bin:$PATH CCRWATCH_METRICS=0.0.0.0:9464 MPLCONFIGDIR=/tmp/matplotlib
# A crash in native code then logs where each thread was.
ENV PYTHONFAULTHANDLER=1
USER 10001:10001
WORKDIR /tmp
EXPOSE 9464
ENTRYPOINT ["ccrwatch"]
CMD ["run"]
