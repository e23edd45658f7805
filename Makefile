# Shortcuts for working on libzlink. To install it, see docs/install.md.

JOBS ?= $(shell nproc)
TOOLS := $(CURDIR)/build/tools
INTEROP_TOOLS := build/tools/interop
ZMTP_PEERS := build/zmtp-peers
export PATH := $(PATH):$(TOOLS)/cmake/data/bin:$(TOOLS)/pkgconf/.bin
MAKEFLAGS += --no-print-directory

# $(call fetch,PROGRAM,PACKAGE) installs a Python package into TOOLS if PROGRAM is missing.
fetch = command -v $(1) > /dev/null || command -v $(2) > /dev/null || \
	python3 -m pip install --quiet --target '$(TOOLS)' $(2)

# $(call build,FOLDER,OPTIONS,TARGETS) builds in build/FOLDER. All folders share cargo's ./target.
build = cmake -S . -B build/$(1) --log-level=WARNING -DZLINK_CARGO_TARGET_DIR='$(CURDIR)/target' $(2) \
	&& cmake --build build/$(1) --parallel $(JOBS) --target $(3) -- --quiet

# ctest shows nothing of a program that passes, so the tests that it skipped are listed afterwards.
list_skips = sed -n '/^SKIP /p' build/$(1)/Testing/Temporary/LastTest.log

# Where the build script has left the header.
fresh_header = "$$(cargo check --locked --lib --features header --message-format=json-render-diagnostics \
	| sed -n 's|.*"out_dir":"\([^"]*/libzlink-[0-9a-f]*/out\)".*|\1|p')/zlink.h"

# The man pages are committed, so all who make them need the same pandoc.
PYPANDOC_VERSION := 1.15
PANDOC := build/tools/pandoc-$(PYPANDOC_VERSION)
generate_manual = python3 docs/generate/generate.py --pandoc $(PANDOC)/pypandoc/files/pandoc

.PHONY: library demo test package test-packages
.PHONY: interop interop-jvm memcheck fuzz bench bench-programs lint header manual tools

library: tools
	$(call build,release,,all)

demo: tools
	$(call build,release,,example-server example-client)
	examples/demo.sh build/release/examples

# ONLY=regex picks among the C tests.
test: tools
	cargo test --locked
	$(call build,debug,-DCMAKE_BUILD_TYPE=Debug -DZLINK_BUILD_TESTS=ON,all)
	cd build/debug && ctest --parallel $(JOBS) --output-on-failure -R '$(or $(ONLY),.)'
	@$(call list_skips,debug)

# A .tar.gz and, where Debian's tools are, a .deb, in build/release.
package: tools
	$(call build,release,,package)

# The ways into a program that compile Rust again or use the packages. ONLY=regex picks among them.
test-packages: package
	$(call build,debug,-DCMAKE_BUILD_TYPE=Debug -DZLINK_BUILD_TESTS=ON,zlink_archive)
	cd build/debug && PACKAGES='$(CURDIR)/build/release' \
		ctest -C routes -L routes --output-on-failure --no-tests=error -R '$(or $(ONLY),.)'

# Against peers in Python, Node, Go and Java, and Chromium. ARGS goes to pytest.
interop: $(INTEROP_TOOLS)/installed interop/node_modules zmtp-peers
	$(call build,debug,-DCMAKE_BUILD_TYPE=Debug -DZLINK_BUILD_TESTS=ON,example-server \
		zlink_tool example-bolt-server example-bolt-client example-hbase-server)
	@command -v "$${CHROMIUM:-chromium}" > /dev/null || \
		{ apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium; }
	$(INTEROP_TOOLS)/bin/pytest interop $(ARGS)

# Against the Java originals, which Maven fetches.
interop-jvm: $(INTEROP_TOOLS)/installed
	$(call build,debug,-DCMAKE_BUILD_TYPE=Debug -DZLINK_BUILD_TESTS=ON,example-server \
		zlink_tool example-sofa-server example-sofa-client example-hbase-server example-hbase-client)
	$(INTEROP_TOOLS)/bin/pytest --timeout=600 interop/jvm $(ARGS)

$(INTEROP_TOOLS)/installed: interop/requirements.txt | tools
	python3 -m venv $(INTEROP_TOOLS)
	$(INTEROP_TOOLS)/bin/pip install --quiet --requirement $<
	touch $@

interop/node_modules: interop/package.json
	cd interop && npm install --silent --no-package-lock --ignore-scripts
	touch $@

.PHONY: zmtp-peers
zmtp-peers: $(ZMTP_PEERS)/go-peer $(ZMTP_PEERS)/JeromqPeer.class

$(ZMTP_PEERS)/go-peer: $(wildcard interop/zmtp/go/*)
	go build -C interop/zmtp/go -buildvcs=false -o '$(CURDIR)/$@'

$(ZMTP_PEERS)/JeromqPeer.class: interop/zmtp/jeromq/JeromqPeer.java interop/zmtp/jeromq/pom.xml
	rm -f $(@D)/*.jar
	mvn --quiet --batch-mode --file interop/zmtp/jeromq/pom.xml \
		dependency:copy-dependencies -DoutputDirectory='$(CURDIR)/$(@D)'
	javac -Xlint:all -Werror -cp '$(@D)/*' -d $(@D) $<

memcheck: tools
	$(call build,memcheck,-DZLINK_BUILD_TESTS=ON -DZLINK_TEST_VALGRIND=ON -DZLINK_BUILD_TOOL=OFF,all)
	cd build/memcheck && ctest --parallel $(JOBS) --output-on-failure -R '$(or $(ONLY),.)' -E '^(packaging|cpp-standards)'
	@$(call list_skips,memcheck)

# The C tests for aarch64, under qemu. Unless the Rust on the PATH has that target, it uses conda-forge's.
.PHONY: test-arm
ARM_TARGET := aarch64-unknown-linux-gnu
ARM_RUST := $(CURDIR)/build/aarch64-rust
ARM_RUST_VERSION := 1.94
test-arm: export PATH := $(ARM_RUST)/bin:$(PATH)
test-arm: tools
	@test -d "$$(rustc --print target-libdir --target $(ARM_TARGET))" || \
		micromamba create -y -q -p '$(ARM_RUST)' -c conda-forge \
			rust=$(ARM_RUST_VERSION) rust-std-$(ARM_TARGET)=$(ARM_RUST_VERSION)
	$(call build,aarch64,--toolchain '$(CURDIR)/cmake/aarch64-linux-gnu.cmake' -DZLINK_BUILD_TESTS=ON \
		-DZLINK_BUILD_TOOL=OFF -DZLINK_CARGO_TARGET_DIR='$(CURDIR)/build/aarch64/cargo',all)
	cd build/aarch64 && ctest --parallel $(JOBS) --output-on-failure -R '$(or $(ONLY),.)'
	@$(call list_skips,aarch64)

# One after the other, as they share cargo's folder. The packages come last, because they compile
# the debug library again with other features.
.PHONY: test-slow
test-slow:
	$(MAKE) memcheck
	$(MAKE) test-arm
	$(MAKE) fuzz SECONDS=20
	$(MAKE) test-packages

# The Rust tests under AddressSanitizer, which also sees overruns on the stack.
.PHONY: asan
asan:
	RUSTC_WORKSPACE_WRAPPER='$(CURDIR)/tests/asan-rustc' ZLINK_NO_RECYCLING=1 cargo test --locked --lib

.PHONY: soak
# SECONDS= sets the length, SEED= repeats a run's choices, and ONLY= picks groups by name.
soak: tools
	$(call build,soak,-DZLINK_BUILD_TESTS=ON -DZLINK_BUILD_TOOL=OFF,soak)
	SOAK_SECONDS='$(or $(SECONDS),600)' SOAK_SEED=$(or $(SEED),$$$$) SOAK_ONLY='$(ONLY)' build/soak/capi-tests/soak/soak

# Runs each fuzz target, or only TARGET, for SECONDS.
fuzz:
	fuzz/run.sh $(or $(SECONDS),300) $(TARGET)

# SEEDS=n plays that many seeds, from FROM=n or from a random one. SEED=n prints one seed's trace.
.PHONY: simulate
simulate:
	SEED='$(SEED)' SEEDS='$(SEEDS)' FROM='$(FROM)' \
		cargo test --locked --lib -- --ignored --nocapture simulation

# ARGS goes to bench/run.py: try ARGS=--help. It names and leaves out a peer that was not built.
bench: bench-programs
	-cmake --build build/release --target bench-peers -- --quiet --keep-going
	python3 bench/run.py --build build/release $(ARGS)

.PHONY: bench-hbase
# The table client against Apache's. ARGS goes to compare.py.
bench-hbase: library
	PYTHONPATH=interop python3 interop/jvm/hbase/compare.py --build build/release $(ARGS)

bench-programs: tools
	$(call build,release,-DZLINK_BUILD_BENCH=ON,bench-programs)

# Clippy on the benchmark's Rust adapters, whose dependencies take minutes to check.
RUST_PEERS := bench/omq bench/iceoryx2
.PHONY: lint-bench
lint-bench:
	for peer in $(RUST_PEERS); do \
		(cd $$peer && cargo clippy --locked --target-dir ../../target -- -D warnings) || exit; done

# The library and the tool must compile with the oldest Rust that Cargo.toml allows.
.PHONY: check-oldest-rust
OLDEST_RUST_VERSION := $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
OLDEST_RUST := $(TOOLS)/rust-$(OLDEST_RUST_VERSION)
check-oldest-rust:
	@test -d '$(OLDEST_RUST)' || \
		micromamba create -y -q -p '$(OLDEST_RUST)' -c conda-forge rust=$(OLDEST_RUST_VERSION)
	PATH='$(OLDEST_RUST)/bin':"$$PATH" cargo check --locked --features tool --target-dir '$(OLDEST_RUST)/target'

lint: $(INTEROP_TOOLS)/installed
	cargo fmt --check
	cargo clippy --locked --all-targets --features header,tool -- -D warnings
	cp Cargo.lock fuzz/
	cd fuzz && cargo fmt --check && cargo clippy --target-dir ../target -- -D warnings
	for peer in $(RUST_PEERS); do (cd $$peer && cargo fmt --check) || exit; done
	diff include/zlink.h $(fresh_header) || { echo 'include/zlink.h is stale: run make header'; exit 1; }
	capi-tests/packaging/dependencies.py
	cargo deny --locked check licenses sources
	cd interop/zmtp/go && go vet && ! gofmt -d . | grep .
	ruff check .
	ruff format --check .
	git ls-files -z '*.py' ':!:*test*' | xargs -0r mypy --strict --python-executable $(INTEROP_TOOLS)/bin/python

# The header, and the pages that are made from it.
header: | $(PANDOC)
	cp $(fresh_header) include/zlink.h
	$(generate_manual)

# Those pages and zlink(1). With ARGS=--check it only fails if one is stale.
manual: tools | $(PANDOC)
	$(call build,debug,-DCMAKE_BUILD_TYPE=Debug -DZLINK_BUILD_TOOL=ON,zlink_tool)
	$(generate_manual) --tool build/debug/bin/zlink $(ARGS)

$(PANDOC):
	python3 -m pip install --quiet --target $@ pypandoc_binary==$(PYPANDOC_VERSION)

tools:
	@$(call fetch,cmake,cmake)
	@$(call fetch,pkg-config,pkgconf)
