FROM python:3.11.14-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY requirements/pins.txt requirements/
COPY monitor monitor
COPY rules rules
# Add gcs, azure or msk with --build-arg EXTRAS=..., and a warehouse's driver with DRIVERS=...
ARG EXTRAS=postgres,mysql,s3,librdkafka
ARG DRIVERS=
# DRIVERS may name several packages.
# hadolint ignore=SC2086
RUN python -m venv /opt/fairgauge \
    && /opt/fairgauge/bin/pip install --no-cache-dir --constraint requirements/pins.txt \
        ".[$EXTRAS]" $DRIVERS

FROM python:3.11.14-slim-bookworm
LABEL org.opencontainers.image.title="fairgauge" \
      org.opencontainers.image.description="A fairness monitor that runs beside live models" \
      org.opencontainers.image.licenses="Apache-2.0"
# A new named volume takes its owner from this folder.
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin fairgauge \
    && install -d -o 10001 -g 10001 /var/lib/fairgauge
COPY --from=build /opt/fairgauge /opt/fairgauge
# Only /tmp and the store's folder are written to, so the root can be read-only.
# Without MALLOC_ARENA_MAX, each source's thread keeps memory of its own from its largest poll.
ENV PATH=/opt/fairgauge/bin:$PATH \
    FAIRGAUGE_CONFIG=/etc/fairgauge/config/fairgauge.yaml \
    HOME=/tmp \
    MALLOC_ARENA_MAX=2 \
    MPLCONFIGDIR=/tmp/matplotlib \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/fairgauge
EXPOSE 8470
ENTRYPOINT ["fairgauge"]
CMD ["serve"]
