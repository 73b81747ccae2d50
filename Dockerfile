FROM rust:1.95-bookworm AS build
ARG HELM_VERSION=4.2.0
ARG KUSTOMIZE_VERSION=5.8.1
WORKDIR /tools
RUN platform=linux-$(dpkg --print-architecture) archive=helm-v$HELM_VERSION-linux-$(dpkg --print-architecture).tar.gz \
 && curl -fsSL --remote-name-all "https://get.helm.sh/$archive" "https://get.helm.sh/$archive.sha256sum" \
 && sha256sum --check "$archive.sha256sum" \
 && tar -xzf "$archive" --strip-components=1 "$platform/helm"
RUN release=https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v$KUSTOMIZE_VERSION \
    archive=kustomize_v${KUSTOMIZE_VERSION}_linux_$(dpkg --print-architecture).tar.gz \
 && curl -fsSL --remote-name-all "$release/$archive" "$release/checksums.txt" \
 && sha256sum --check --ignore-missing checksums.txt \
 && tar -xzf "$archive" kustomize
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package outfitter

FROM debian:13-slim
# ssh does not run for a user that has no name.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
 && rm -r /var/lib/apt/lists \
 && useradd --uid 65532 --no-create-home outfitter
COPY --from=build /tools/helm /tools/kustomize /source/target/release/outfitter /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/outfitter"]
