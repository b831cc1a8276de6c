# NOT BUILT OR TESTED by this project's checks. See docs/deploy.md.
FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package chap-cli

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data chap
COPY --from=build /src/target/release/chap /usr/local/bin/chap
USER 10001
WORKDIR /data
# The SQLite store, and the checkpoint key of either kind of store.
VOLUME /data
ENV CHAP_DB=/data/chap.db CHAP_LISTEN=0.0.0.0:8790
EXPOSE 8790
ENTRYPOINT ["chap"]
CMD ["serve"]
