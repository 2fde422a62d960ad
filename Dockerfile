# Any Debian or Ubuntu whose python3 is 3.11 or later. The image gets only the files that it needs from it.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        binutils ca-certificates git gpg gpg-agent libnss-unknown openssh-client python3 python3-venv tini tzdata
COPY . /source
# For a package mirror. Neither this nor the secret reaches the final image.
ARG PIP_INDEX_URL
RUN --mount=type=secret,id=ca-certificates \
    if [ -s /run/secrets/ca-certificates ]; then \
        export SSL_CERT_FILE=/run/secrets/ca-certificates PIP_CERT=/run/secrets/ca-certificates; \
    fi \
    && export PIP_CONSTRAINT=/source/constraints.txt \
    && python3 -m venv /opt/installer \
    && python3 -m venv --without-pip /opt/gitsync \
    && /opt/installer/bin/pip --python /opt/gitsync/bin/python install --quiet --no-compile /source \
    # Only the asyncio client of the kubernetes package needs these, and gitsync does not use it.
    && /opt/installer/bin/pip --python /opt/gitsync/bin/python uninstall --quiet --yes \
        aiohappyeyeballs aiohttp aiohttp-retry aiosignal frozenlist multidict propcache yarl \
    # The sandbox's table pins the tools, so the image has the very versions that the tests run.
    && /opt/installer/bin/pip install --quiet --no-compile '/source[sandbox]' \
    && tools=$(/opt/installer/bin/python -c \
        'from gitsync.sandbox.programs import ensure_render_tools; print(ensure_render_tools())') \
    && install --mode 755 "$tools/kustomize" "$tools/helm" "$tools/sops" /opt/gitsync/bin
RUN /opt/gitsync/bin/python /source/image/assemble.py /image

FROM scratch
COPY --from=build /image /
# It writes only to the last three, which need volumes where the root filesystem is read-only.
ENV PATH=/opt/gitsync/bin:/usr/local/bin:/usr/bin:/bin \
    LANG=C.UTF-8 \
    NSS_UNKNOWN_HOME=/home/gitsync \
    GITSYNC_LISTEN=:8080 \
    GITSYNC_CACHE_DIR=/var/cache/gitsync \
    HOME=/home/gitsync \
    TMPDIR=/tmp
LABEL org.opencontainers.image.title=gitsync org.opencontainers.image.licenses=Apache-2.0
# A number, so that the kubelet can check runAsNonRoot. Any other user works too.
USER 65532:65532
EXPOSE 8080
# tini reaps what a killed git or sops leaves behind; with -s also where it is not process 1.
ENTRYPOINT ["tini", "-s", "--", "gitsync"]
CMD ["run"]
