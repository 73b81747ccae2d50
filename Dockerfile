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
RUN apt-get update && apt-get install --yes --no-install-recommends debian-archive-keyring mmdebstrap
WORKDIR /source
COPY . .
RUN PATH=/tools:$PATH scripts/rootfs /rootfs
RUN cargo build --locked --release --package outfitter

# The same as scripts/release makes.
FROM scratch
COPY --from=build /rootfs /
COPY --from=build /source/target/release/outfitter /usr/local/bin/outfitter
ENV PATH=/usr/local/bin:/usr/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/outfitter"]
