# Thin wrappers over tox, which is installed on first use.
# ARGS goes to the command: make test ARGS='-k spread'

PYTHON ?= python3
# Not .venv, which tox itself may write as a file.
VENV = .tox/.bootstrap
TOX = $(VENV)/bin/tox
RUN = $(TOX) run -q -e
# The environment of the cloud that NSE_CLOUD chooses.
CLOUD = $(if $(filter libvirt,$(NSE_CLOUD)),libvirt,integration)

.PHONY: help demo test test-threading test-core31 test-releases test-upstream \
	test-kolla lint docs genconfig bench integration integration-smoke \
	integration-libvirt tempest hypervisors cloud-up cloud-down clean

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1:/p' Makefile | \
		awk -F: '{printf "%-18s %s\n", $$1, $$2}'

$(TOX):
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet tox tox-uv

demo: $(TOX) ## Compare stock nova with the plugin, and write an overview page
	@$(RUN) demo -- $(ARGS)

test: $(TOX) ## Run the test suite on nova 34
	$(RUN) nova34 -- $(ARGS)

test-threading: $(TOX) ## Run the core tests on nova 34 with native threads
	$(RUN) threading -- $(ARGS)

test-core31: $(TOX) ## Run the core tests on nova 31
	$(RUN) core31 -- $(ARGS)

test-releases: $(TOX) ## Run the test suite on nova 31, 32, 33 and 34
	$(RUN) nova31,nova32,nova33,nova34 -- $(ARGS)

test-upstream: $(TOX) ## Run nova's own functional tests with the plugin on
	$(RUN) upstream -- $(ARGS)

test-kolla: $(TOX) ## Follow the Kolla recipe with Kolla's own tools
	$(RUN) kolla -- $(ARGS)

lint: $(TOX) ## Check style, types, imports, shell scripts and Zuul jobs
	$(RUN) lint

docs: $(TOX) ## Build the manual into doc/build/html
	$(RUN) docs

genconfig: $(TOX) ## Write the sample configuration file
	$(RUN) genconfig

bench: $(TOX) ## Run the benchmarks
	$(RUN) bench

integration: $(TOX) ## Start a real cloud on loopback, test it and stop it
	$(RUN) integration -- test $(ARGS)

integration-smoke: $(TOX) ## The same with a few short tests
	$(RUN) integration -- test -m smoke $(ARGS)

hypervisors:
	@integration/hypervisors/prepare

integration-libvirt: hypervisors $(TOX) ## The same with libvirt and QEMU; needs root
	$(RUN) libvirt -- test $(ARGS)

tempest: hypervisors $(TOX) ## Run Tempest and our Tempest plugin on that cloud
	$(RUN) tempest -- tempest $(ARGS)

cloud-up: $(TOX) ## Start a cloud and leave it up; NSE_CLOUD=libvirt for that one
	@if [ $(CLOUD) = libvirt ]; then $(MAKE) -s hypervisors; fi
	@$(RUN) $(CLOUD) -- up $(ARGS)

cloud-down: $(TOX) ## Stop it
	@$(RUN) $(CLOUD) -- down

clean: ## Stop the clouds, and delete environments and build output
	@if [ -d build/cloud ]; then $(MAKE) cloud-down NSE_CLOUD=fake; fi
	@if [ -d build/libvirt ]; then $(MAKE) cloud-down NSE_CLOUD=libvirt; fi
	rm -rf .tox .venv build doc/build
