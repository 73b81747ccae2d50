FROM rust:1.95-bookworm AS build
ARG HELM_VERSION=4.2.0
WORKDIR /helm
RUN platform=linux-$(dpkg --print-architecture) archive=helm-v$HELM_VERSION-linux-$(dpkg --print-architecture).tar.gz \
 && curl -fsSL --remote-name-all "https://get.helm.sh/$archive" "https://get.helm.sh/$archive.sha256sum" \
 && sha256sum --check "$archive.sha256sum" \
 && tar -xzf "$archive" --strip-components=1 "$platform/helm"
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package outfitter

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /helm/helm /source/target/release/outfitter /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/outfitter"]
