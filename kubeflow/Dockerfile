# The image that every Kubeflow step runs. Build it from the repository's root: make image
FROM debian:trixie-slim AS build
# One of TensorFlow Data Validation's dependencies has no wheel.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates g++ python3-dev python3-venv
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install uv && /opt/uv/bin/uv venv --python python3 /opt/tfx-boost
WORKDIR /source
COPY pyproject.toml README.md LICENSE requirements/tfx-1.21.txt ./
COPY tfx_boost tfx_boost
# Add cuda for GPUs: make image EXTRAS=cuda
ARG EXTRAS=
RUN /opt/uv/bin/uv pip install --no-cache --compile-bytecode --python /opt/tfx-boost/bin/python \
    --constraint tfx-1.21.txt ".[gcs,lightgbm,lime,s3,xgboost${EXTRAS:+,$EXTRAS}]"

FROM debian:trixie-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates libgomp1 python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/tfx-boost /opt/tfx-boost
# Kubeflow's launcher puts artifacts under /minio, /s3 or /gcs, which older versions do not mount.
RUN useradd --uid 1000 --home-dir /tmp boost \
    && install --directory --mode 1777 /minio /s3 /gcs /var/cache/numba

# Numba's cache is per processor model, so name one that every node can stand in for.
ARG CPU=x86-64-v3
ENV PATH=/opt/tfx-boost/bin:/usr/bin:/bin PYTHONPATH=/app LANG=C.UTF-8 \
    NUMBA_CACHE_DIR=/var/cache/numba NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""
# A GPU's driver comes from the node: by NVIDIA's container runtime, or on GKE in this folder.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000
# Numba reads only a cache that it can write to, and a cluster may run the pod as another user.
RUN umask 000 && python -m tfx_boost.kubeflow.kernels

# Your own modules, such as that of a preprocessing_fn, go beside the configs.
COPY pipeline /app
# Folders that any user may enter and write to.
ENV HOME=/tmp
WORKDIR /tmp
# Kubeflow Pipelines before 2.0.2 makes folders that only root can enter: make image RUN_AS=0
ARG RUN_AS=1000
USER $RUN_AS
CMD ["tfx-boost", "--help"]
