# The image for the chart's Spark job: the service's own, with Java and PySpark.
#   docker build -f deploy/spark.Dockerfile --build-arg BASE=IMAGE -t SPARK_IMAGE .
ARG BASE=fairgauge:0.1.0
FROM ${BASE}
USER 0
COPY requirements/pins.txt /tmp/pins.txt
# Debian removes a package's old version when it publishes a fix.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps \
    && pip install --no-cache-dir --constraint /tmp/pins.txt "fairgauge[spark]" \
    && rm -rf /var/lib/apt/lists/* /tmp/pins.txt
USER 10001:10001
WORKDIR /tmp
CMD ["spark", "--help"]
