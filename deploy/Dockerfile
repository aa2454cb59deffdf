# From the repository's root: docker build -f deploy/Dockerfile -t chordal .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && mkdir /volume

FROM debian:bookworm-slim
COPY --from=build /source/target/release/chordal /usr/local/bin/chordal
COPY --from=build --chown=4242:4242 /volume /var/lib/chordal
USER 4242:4242
ENV CHORDAL_LISTEN=*:4242
ENV CHORDAL_REDIS=*:6380
ENV CHORDAL_HTTP=*:8042
ENV CHORDAL_DATA=/var/lib/chordal/data
VOLUME /var/lib/chordal
EXPOSE 4242 6380 8042
ENTRYPOINT ["chordal"]
CMD ["node"]
