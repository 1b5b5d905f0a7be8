# Tilewire's server and command. BASE is Debian 12 or 13, or an image derived from one of them.
#
# The default target also has Python and tilewire-convert, and so serves ONNX files. The target
# "slim" takes only .tw files.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/common.sh scripts/
COPY scripts/packages/build.txt scripts/packages/
RUN bash -c 'source scripts/common.sh && need_listed build && need_debian dpkg-dev file'
ENV LANG=C.UTF-8
COPY . .
RUN cmake --preset product \
 && cmake --build --preset product --target tilewire-server tilewire \
 && cpack --config build/CPackConfig.cmake -B /deb -D CPACK_COMPONENTS_ALL=runtime \
 && dpkg-deb --extract /deb/tilewire_*.deb /root-files \
 && dpkg-deb --field /deb/tilewire_*.deb Depends > /depends

FROM ${BASE} AS converter
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip python3-venv
COPY client/python /client
RUN python3 -m venv --without-pip /opt/tilewire \
 && pip --python /opt/tilewire/bin/python install --no-cache-dir '/client[onnx]'

FROM ${BASE} AS slim
COPY --from=build /depends /tmp/
RUN apt-get update \
 && apt-get satisfy -y --no-install-recommends "$(cat /tmp/depends)" \
 && apt-get clean \
 && rm -r /tmp/depends /var/lib/apt/lists/* \
 && install -d -o 65532 -g 65532 /var/cache/tilewire
COPY --from=build /root-files/ /

ARG VERSION=0.1.0
ARG REVISION=unknown
LABEL org.opencontainers.image.title="Tilewire" \
      org.opencontainers.image.description="Matrix products, convolutions and ONNX models as a service" \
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

FROM slim AS full
USER root
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3 \
 && apt-get clean \
 && rm -r /var/lib/apt/lists/* \
 && ln -s /opt/tilewire/bin/tilewire-convert /usr/bin/
COPY --from=converter /opt/tilewire /opt/tilewire
ENV TILEWIRE_MODEL_CACHE=/var/cache/tilewire
USER 65532:65532
