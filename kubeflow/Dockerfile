# The image that every Kubeflow step runs. Build it from the repository's root: make image
FROM debian:trixie-slim AS build
# One of TensorFlow Data Validation's dependencies has no wheel.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates g++ python3-dev python3-venv
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install "uv>=0.9.8" && /opt/uv/bin/uv venv --python python3 /opt/tfx-boost
ENV PATH=/opt/uv/bin:$PATH VIRTUAL_ENV=/opt/tfx-boost UV_NO_CACHE=true
WORKDIR /source
COPY pyproject.toml requirements/tfx-1.21.txt requirements/not-in-image.txt ./
# Add cuda for GPUs, or others with commas: make image EXTRAS=cuda
ARG EXTRAS=
# Headers, tests and the largest debugging symbols go. `strip` can break a wheel's *.libs folder.
RUN uv pip install --constraint tfx-1.21.txt --excludes not-in-image.txt --requirement pyproject.toml \
        $(printf -- '--extra %s ' gcs lightgbm lime s3 xgboost $(echo $EXTRAS | tr , ' ')) \
        tensorflow-cpu==$(sed -n 's/^tensorflow==//p' tfx-1.21.txt) \
    && cd /opt/tfx-boost/lib/python3*/site-packages \
    && rm -r pyarrow/include tensorflow/include tfx/components/testdata \
    && find pandas pyarrow scipy sklearn -type d -name tests -prune -exec rm -r {} + \
    && find adbc_driver_manager apache_beam fastavro llvmlite tensorflow zstandard \
        -type f -regex '.*[.]so[.0-9]*' -size +1M -exec strip --strip-unneeded {} +

# In a layer of its own, so that a change to the source does not push the dependencies again.
FROM build AS project
COPY README.md LICENSE ./
COPY tfx_boost tfx_boost
RUN uv pip install --no-deps --prefix /project .

FROM debian:trixie-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates libgomp1 python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/tfx-boost /opt/tfx-boost
COPY --from=project /project /opt/tfx-boost
# Kubeflow's launcher puts artifacts under /minio, /s3 or /gcs, which older versions do not mount.
RUN useradd --uid 1000 --home-dir /tmp boost \
    && install --directory --mode 1777 /minio /s3 /gcs /var/cache/numba

# Numba's cache is per processor model, so name one that every node can stand in for.
ARG CPU=x86-64-v3
ENV PATH=/opt/tfx-boost/bin:/usr/bin:/bin PYTHONPATH=/app LANG=C.UTF-8 \
    NUMBA_CACHE_DIR=/var/cache/numba NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""
# A GPU's driver comes from the node: by NVIDIA's container runtime, or on GKE in this folder.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY kubeflow/import_all.py /opt/
# With a cache of its own, since root's folders would keep other users out of the real one.
RUN NO_GCE_CHECK=true NUMBA_CACHE_DIR=/tmp/numba python /opt/import_all.py && find /tmp -mindepth 1 -delete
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
