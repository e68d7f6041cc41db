PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
CONDA := micromamba create --yes --quiet --channel conda-forge --prefix
CLUSTER := deploy/test-cluster
CLUSTER_PROGRAMS := kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 \
	kubernetes-helm=3.19.0 etcd=3.4.16 coredns=1.8.4
TARGETS := controller preprocess evaluate train ensemble
TWO_AT_ONCE := --numprocesses 2 --dist loadgroup
TAG ?= 0.1.0
ORTHANC_PACKAGES := orthanc orthanc-dicomweb libcivetweb1 libdcmtk17 libjsoncpp25 liblua5.3-0 \
	libpugixml1v5 libwrap0 $(foreach part,filesystem iostreams locale regex thread,libboost-$(part)1.74.0)
TEST_TOOLS := .tools/minio .tools/seaweedfs .tools/promtool .tools/orthanc .tools/dciodvfy
export PATH := $(PATH):$(CURDIR)/.tools/minio/bin:$(CURDIR)/.tools/seaweedfs/bin:$(CURDIR)/.tools/promtool/usr/bin
export PATH := $(PATH):$(CURDIR)/.tools/orthanc/usr/sbin:$(CURDIR)/.tools/dciodvfy/usr/bin

.PHONY: install demo check test lint test-quick test-local test-cluster test-images test-cuda-image benchmark-controller ohif images reference

install: .venv/.installed

demo: .venv/.installed
	HILUM_LOG_FORMAT=$${HILUM_LOG_FORMAT:-text} $(BIN)/hilum demo

# What to run before each commit.
check:
	$(MAKE) --jobs 2 --output-sync=target lint test-quick

test-quick: .venv/.dev-installed $(TEST_TOOLS)
	$(BIN)/pytest --quiet $(TWO_AT_ONCE) -m "not slow"

# Side by side, since building images and waiting for pods leave cores idle.
test:
	$(MAKE) --jobs 3 --output-sync=target lint test-local test-cluster

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-local: .venv/.dev-installed $(TEST_TOOLS)
	$(BIN)/pytest $(TWO_AT_ONCE) --ignore tests/cluster

# In your own cluster if HILUM_TEST_IMAGES is set, and otherwise in a throwaway one.
OBSTACLE := $(shell $(CLUSTER)/obstacle)
ifeq ($(HILUM_TEST_IMAGES)$(OBSTACLE),)
IN_CLUSTER := $(CLUSTER)/with-cluster
test-cluster benchmark-controller: test-images
endif

test-cluster: .venv/.dev-installed
	HILUM_TEST_NO_CLUSTER="$(OBSTACLE)" $(IN_CLUSTER) $(BIN)/pytest tests/cluster

benchmark-controller: .venv/.dev-installed
	$(IN_CLUSTER) $(BIN)/python -m benchmarks.controller

# make ohif MODEL=… HILUM_TEST_DATA=… shows a detector's DICOM results in the OHIF viewer.
ohif: .venv/.dev-installed .tools/orthanc .tools/ohif
	$(BIN)/python -m tests.pacs.show_in_ohif .tools/ohif $(HILUM_TEST_DATA)/scans/LIDC-IDRI-0001 docs/ohif.jpg $(MODEL)

test-images: .tools/cluster .tools/helm4 .tools/prometheus $(TEST_TOOLS)
	$(CLUSTER)/build-images

# Not part of `make test`, as it needs several minutes and 15 GB of disk.
test-cuda-image:
	$(CLUSTER)/check-cuda-image

# make images REPOSITORY=registry.example.org/hilum [TAG=…] [TORCH=…] [BASE_IMAGE=…] [PUSH=]
PUSH ?= yes
images:
	@test -n "$(REPOSITORY)" || { echo "Set REPOSITORY, as in registry.example.org/hilum."; exit 2; }
	set -e; for target in $(TARGETS); do \
		docker build --target $$target --tag $(REPOSITORY)/$$target:$(TAG) \
			$(foreach name,TORCH BASE_IMAGE,$(if $($(name)),--build-arg "$(name)=$($(name))")) .; \
		$(if $(PUSH),docker push $(REPOSITORY)/$$target:$(TAG);) \
	done

reference: .venv/.dev-installed
	$(BIN)/python -m hilum.spec.reference > docs/spec.md
	$(BIN)/python -m hilum.controller.crd > helm/hilum/templates/crd.yaml
	$(BIN)/python -m hilum.monitoring.reference > docs/metrics.md
	$(BIN)/python deploy/monitoring/dashboards.py helm/hilum/dashboards

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev-installed: .venv/.installed
	$(PIP) --editable '.[dev]'
	touch $@

# Without micromamba, the S3 tests use any minio and weed on PATH, or are skipped.
.tools/minio:
	! command -v micromamba >/dev/null || $(CONDA) "$(CURDIR)/$@" minio-server

.tools/seaweedfs:
	! command -v micromamba >/dev/null || $(CONDA) "$(CURDIR)/$@" seaweedfs=4.18

.tools/cluster:
	$(CONDA) "$(CURDIR)/$@" $(CLUSTER_PROGRAMS)

.tools/helm4:
	$(CONDA) "$(CURDIR)/$@" kubernetes-helm=4.2.0

# Debian's server cannot discover pods, and conda-forge's comes without promtool.
.tools/prometheus:
	$(CONDA) "$(CURDIR)/$@" prometheus=2.34.0

.tools/ohif:
	mkdir -p $@.part
	cd $@.part && tar --extract --file $$(npm pack --silent @ohif/app@3.13.2) package/dist
	mv $@.part/package/dist $@ && rm -r $@.part

# Debian's packages, unpacked and not installed, which would start servers. The tests say if one is missing.
.tools/promtool: PACKAGES := prometheus
.tools/orthanc: PACKAGES := $(ORTHANC_PACKAGES)
.tools/dciodvfy: PACKAGES := dicom3tools
.tools/promtool .tools/orthanc .tools/dciodvfy:
	mkdir -p $@.debs
	-(cd $@.debs && apt-get download -qq $(PACKAGES)) && for deb in $@.debs/*.deb; do dpkg --extract $$deb $@; done
	rm -r $@.debs
