# Both stages are the same Debian release, since the binary links to its C library.
FROM rust:1.95.0-slim-trixie AS build
WORKDIR /build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/build/target,sharing=locked \
    cargo build --release --locked --bin fanfare && cp target/release/fanfare /fanfare

FROM debian:13.2-slim
# The providers' certificates are checked against the system's roots, and curl is for health checks.
# A new named volume takes its owner from the directory that it covers, which makes both directories writable.
# /spool is for TMPDIR where the root file system is read-only, since a large import waits in a temporary file.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner=10001 --group=10001 /spool /data
COPY --from=build /fanfare /usr/local/bin/fanfare

# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
ENV FANFARE_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=3s --start-period=30s CMD ["curl", "-fsS", "http://127.0.0.1:8080/readyz"]
ENTRYPOINT ["fanfare"]
CMD ["serve"]
