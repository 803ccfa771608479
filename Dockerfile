# Targets: cpu (the default) and cuda serve, without torch; train also trains and exports.
#
#   docker build --build-context bundle=BUNDLE -t protolens:v1 .     the bundle baked in
#   docker build -t protolens:cpu .                                  mount it at /bundle
# BASE needs apt, and Python 3.14 with pip.
ARG BASE=python:3.14-slim

# Empty, unless --build-context replaces it.
FROM scratch AS bundle
WORKDIR /

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates fonts-dejavu-core \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home protolens

FROM python AS builder
RUN python3 -m venv --without-pip /opt/venv
ENV PIP_PYTHON=/opt/venv/bin/python PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
# No source yet: the libraries install from an empty project, and stay cached when code changes.
COPY pyproject.toml constraints.txt ./
RUN touch README.md && sed -i '/^\[tool\./,$d' pyproject.toml

FROM builder AS cpu-libraries
RUN sed -i s/onnxruntime-gpu/onnxruntime/ pyproject.toml constraints.txt \
    && pip install -c constraints.txt . && pip uninstall -y protolens
# OpenVINO runs on the CPU only here, and its parts for Intel's GPUs and NPUs weigh 60 MB.
RUN rm -f /opt/venv/lib/*/site-packages/openvino/libs/*_intel_[gn]pu_* \
    /opt/venv/lib/*/site-packages/openvino/libs/cache.json

# The extra takes the CUDA and cuDNN versions that onnxruntime-gpu itself asks for.
FROM builder AS cuda-libraries
RUN pip install -c constraints.txt '.[cuda]' && pip uninstall -y protolens

FROM builder AS train-libraries
RUN pip install -c constraints.txt '.[train]' && pip uninstall -y protolens

FROM builder AS code
COPY . .
RUN pip install --no-deps --root /code .

# Everything that is written goes under /tmp, so the root can be read-only.
FROM python AS runtime
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 \
    PROTOLENS_HOST=0.0.0.0 PROTOLENS_BUNDLES=/bundle
USER 10001:10001
WORKDIR /tmp
EXPOSE 3000
ENTRYPOINT ["protolens"]
CMD ["serve"]

# The container runtime mounts the driver; some clusters put it under /usr/local/nvidia.
FROM runtime AS gpu-runtime
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM gpu-runtime AS train
COPY --from=train-libraries /opt/venv /opt/venv
COPY --from=code /code /
CMD ["--help"]

FROM gpu-runtime AS cuda
COPY --from=cuda-libraries /opt/venv /opt/venv
COPY --from=code /code /
COPY --from=bundle --chown=10001:10001 / /bundle/

FROM runtime AS cpu
COPY --from=cpu-libraries /opt/venv /opt/venv
COPY --from=code /code /
COPY --from=bundle --chown=10001:10001 / /bundle/
