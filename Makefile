PROVIDER := terraform-provider-proxmox
BUILT := $(or $(CARGO_TARGET_DIR),target)/debug
RELEASED := $(or $(CARGO_TARGET_DIR),target)/release
TEST_TOOLS := terraform tofu consul consul-provider sshd fakepve \
	openssl zip sudo fish zsh puttygen cloud-init bsdtar blkid ansible-playbook puppet

.PHONY: build demo test test-puppet faults bench bench-consul test-cluster lint docs snapshot dist

# Every cargo command takes --workspace, so that all share one build of the dependencies.
build:
	cargo build --locked --workspace --bins

# The quickstart on a simulated cluster. CLI=terraform or CLI=tofu chooses the CLI.
demo: build
	@scripts/with-tools $(or $(CLI),terraform-or-tofu) consul sshd -- \
		env $(if $(CLI),ACCEPTANCE_CLI=$(CLI)) $(BUILT)/demo

# A scenario spends much of its time waiting, so more run at once than there are cores.
test: export RUST_TEST_THREADS ?= $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 2)))

# ARGS narrows the run, as in ARGS='--test pool'.
test: build
	scripts/with-tools $(TEST_TOOLS) -- cargo test --locked --workspace --no-fail-fast $(ARGS)

# The scenarios of puppetca again, with Debian's puppetserver and real agents for the stand-ins.
test-puppet: build
	scripts/with-tools terraform tofu consul puppet -- \
		scripts/with-puppetserver cargo test --locked --workspace --test puppetca

faults:
	FAULTS=all ESTATE_SEEDS=0..2000 $(MAKE) test ARGS='--test faults --test estate'

# What a run on a real cluster keeps to: the existing pool POOL and the free ids VMIDS.
CONFINES = $(if $(POOL),--pool '$(POOL)') $(if $(VMIDS),--vmids '$(VMIDS)') $(if $(NODE),--node '$(NODE)') \
	$(if $(DATASTORE),--datastore '$(DATASTORE)') $(if $(BRIDGE),--bridge '$(BRIDGE)')

# PEER is the executable of bpg/proxmox. ARGS=--large adds a plan of 1,000 VMs. With ENDPOINT, POOL
# and VMIDS it runs on that real cluster, with the login in PROXMOX_VE_* and the CLI on PATH.
bench:
	$(if $(PEER),,$(error give PEER, the path of bpg/proxmox's executable))
	$(if $(ENDPOINT),$(if $(and $(POOL),$(VMIDS)),,$(error give POOL and VMIDS too, as in POOL=scratch VMIDS=9000-9099)))
	cargo build --locked --workspace --release --bin $(PROVIDER) --bin bench
	$(if $(ENDPOINT),PROXMOX_VE_ENDPOINT='$(ENDPOINT)',scripts/with-tools terraform sshd --) \
		$(RELEASED)/bench '$(PEER)' $(if $(ENDPOINT),$(CONFINES)) $(ARGS)

# PEER is the executable of hashicorp/consul. ARGS is the number of rounds.
bench-consul:
	$(if $(PEER),,$(error give PEER, the path of hashicorp/consul's executable))
	cargo build --locked --workspace --release --bin $(PROVIDER) --bin bench-consul
	scripts/with-tools terraform consul -- $(RELEASED)/bench-consul '$(PEER)' $(ARGS)

# Runs on the real cluster that PROXMOX_VE_* names, as in POOL=scratch VMIDS=9000-9009. NEW_POOL also
# makes that pool, and SNIPPETS also uploads a snippet to that storage.
test-cluster: build
	$(if $(and $(POOL),$(VMIDS)),,$(error give POOL and VMIDS, as in: make test-cluster POOL=scratch VMIDS=9000-9009))
	$(BUILT)/test-cluster $(CONFINES) \
		$(if $(NEW_POOL),--new-pool '$(NEW_POOL)') $(if $(SNIPPETS),--snippets '$(SNIPPETS)') \
		$(if $(SSH_ADDRESS),--ssh-address '$(SSH_ADDRESS)') $(if $(SSH_PORT),--ssh-port '$(SSH_PORT)')

lint: build
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BUILT)/$(PROVIDER) docs --check
	scripts/with-tools shellcheck -- shellcheck .ci/run scripts/*
	scripts/with-tools shellcheck actionlint -- actionlint

# Rewrites the reference pages under docs/ from the schemas and examples/.
docs: build
	$(BUILT)/$(PROVIDER) docs

# Adds what the schemas have gained to their snapshot. It refuses to drop or tighten a line.
snapshot: build
	scripts/with-tools terraform -- cargo test --locked --workspace --test released -- --ignored --exact snapshot::renew

# PROFILE and TARGET are cargo's; by default, a release build for this machine.
dist:
	scripts/with-tools zip -- scripts/dist archive
	scripts/dist checksums
