# One image for each kind of step, holding only what that step runs:
#
#   docker build --target train --tag REGISTRY/hilum/train:0.1.0 .
#
# Targets: controller, preprocess, evaluate, train and ensemble. `make images` builds them all.

# Any Debian-like image with python3 (3.11 or later) and its venv module.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS base
ENV PATH=/opt/hilum/bin:$PATH \
    HOME=/tmp \
    USER=hilum \
    PYTHONUNBUFFERED=1 \
    PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1
COPY constraints.txt /opt/
RUN python3 -m venv /opt/hilum \
    && pip install --constraint /opt/constraints.txt \
        boto3 prometheus-client psutil pydantic-settings rich ruamel.yaml structlog typer
ENTRYPOINT ["hilum"]

FROM base AS code
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
COPY plugins /plugins
RUN pip install --no-deps --no-warn-script-location --root /code /source $(find /plugins -name '*.whl')

FROM base AS numerical
RUN pip install --constraint /opt/constraints.txt charset-normalizer numpy safetensors

FROM numerical AS scientific
RUN pip install --constraint /opt/constraints.txt scipy

FROM base AS controller
RUN pip install --constraint /opt/constraints.txt kubernetes
COPY --from=code /code /
USER 10001:10001

FROM scientific AS preprocess
RUN pip install --constraint /opt/constraints.txt dicomweb-client dipy highdicom jinja2 nibabel openpyxl pillow pydicom SimpleITK zlib-ng
COPY --from=code /code /
USER 10001:10001

FROM numerical AS evaluate
RUN pip install --constraint /opt/constraints.txt jinja2 matplotlib
COPY --from=code /code /
USER 10001:10001

FROM scientific AS train
# Arguments for pip. GTX 10-series cards need a build for CUDA 12.6: see docs/cluster.md.
ARG TORCH="torch==2.14.1 torchvision==0.29.1"
RUN pip install ${TORCH} \
    && grep -v '^torch' /opt/constraints.txt >/tmp/others.txt \
    && pip install --constraint /tmp/others.txt scikit-learn timm
COPY --from=code /code /
# GKE mounts the driver in /usr/local/nvidia, and leaves it to the image to look there.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    PATH=$PATH:/usr/local/nvidia/bin
USER 10001:10001

FROM train AS ensemble
