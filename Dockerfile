# Tilewire's server and command. BASE is Debian 12 or an image derived from it.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/packages/build.txt /tmp/
RUN apt-get update \
 && grep -v '^#' /tmp/build.txt | xargs apt-get install -y --no-install-recommends dpkg-dev file
ENV LANG=C.UTF-8
COPY . .
RUN cmake --preset product \
 && cmake --build --preset product --target tilewire-server tilewire \
 && cpack --config build/CPackConfig.cmake -B /deb -D CPACK_COMPONENTS_ALL=runtime \
 && dpkg-deb --extract /deb/tilewire_*.deb /root-files \
 && dpkg-deb --field /deb/tilewire_*.deb Depends > /depends

FROM ${BASE}
COPY --from=build /depends /tmp/
RUN apt-get update \
 && apt-get satisfy -y --no-install-recommends "$(cat /tmp/depends)" \
 && apt-get clean \
 && rm -r /tmp/depends /var/lib/apt/lists/*
COPY --from=build /root-files/ /

ARG VERSION=0.1.0
ARG REVISION=unknown
LABEL org.opencontainers.image.title="Tilewire" \
      org.opencontainers.image.description="Matrix products and convolutions over gRPC" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"

# An address without a host stands for IPv4 and IPv6, whichever the container has.
ENV TILEWIRE_LISTEN=:50051 \
    TILEWIRE_HEALTH_LISTEN=:50052 \
    TILEWIRE_METRICS_LISTEN=:9464
EXPOSE 50051 50052 9464
USER 65532:65532

# The health port is plaintext and needs no token, however the main port is protected.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s \
  CMD tilewire --server "127.0.0.1:${TILEWIRE_HEALTH_LISTEN##*:}" health
ENTRYPOINT ["tilewire-server"]
