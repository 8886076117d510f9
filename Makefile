# A short front for CMake. docs/developing.md lists the targets.
BUILD ?= build
PREFIX ?= /usr/local
SANITIZED = $(BUILD)-sanitized
PYTEST = PYTHONDONTWRITEBYTECODE=1 /usr/bin/python3 -m pytest
IN_PARALLEL = -n 2 --dist loadfile
CONFIGURE = cmake --log-level=WARNING $(if $(shell command -v ninja),-G Ninja)
SANITIZED_TESTS = tests/unit tests/d tests/harm/test_late_code.py tests/harm/sanitized_churn.py
TEST_PACKAGES = $(filter-out tests/install/% tests/slow/%,$(wildcard tests/*/packages.txt))

.PHONY: all setup demo static install uninstall package bench test-install test-slow tests test sanitized test-sanitized \
	fuzz test-guests check-ports lint clean

all: $(BUILD)/CMakeCache.txt
	@cmake --build $(BUILD)

$(BUILD)/CMakeCache.txt:
	$(CONFIGURE) -B $(BUILD) || { rm -f $@; false; }

setup:
	@scripts/setup scripts/packages/build.txt

demo: setup
	@$(MAKE) --no-print-directory all
	@scripts/demo $(BUILD)

static: setup
	@$(MAKE) -s $(BUILD)/CMakeCache.txt
	@scripts/static $(BUILD)

install: all
	@packaging/install add $(BUILD) '$(PREFIX)'

uninstall: all
	@packaging/install remove $(BUILD) '$(PREFIX)'

# Other systems seldom have the archives that the static executables need.
package: setup $(if $(shell command -v apt-get),static)
	@scripts/setup packaging/packages.txt
	@$(MAKE) -s $(BUILD)/CMakeCache.txt
	@cmake -B $(BUILD) --log-level=WARNING >/dev/null
	@cmake --build $(BUILD)
	@cpack --config $(BUILD)/CPackConfig.cmake
	@rm -r $(BUILD)/packages/_CPack_Packages
	@cd $(BUILD) && for name in dowse-static*; do [ ! -f $$name ] || llvm-strip $$name -o packages/$$name || exit; done

bench: setup
	@scripts/setup bench/packages.txt
	@$(MAKE) --no-print-directory all
	DOWSE_BUILD=$(BUILD) bench/run $(BENCH)

# Installing packages leaves a core idle, so Rust's crates are built meanwhile. If that fails, their tests say so.
tests: setup
	@scripts/setup tests/async_rust/packages.txt
	@DOWSE_BUILD=$(BUILD) nice tests/async_rust/building.py hello >/dev/null & \
		scripts/setup scripts/packages/test.txt $(TEST_PACKAGES); status=$$?; wait; exit $$status
	@$(MAKE) -s $(BUILD)/CMakeCache.txt
	@cmake -B $(BUILD) -DDOWSE_TESTS=ON -DDOWSE_WERROR=ON --log-level=WARNING >/dev/null
	@cmake --build $(BUILD)

test: tests
	DOWSE_BUILD=$(BUILD) $(PYTEST) $(IN_PARALLEL) $(TESTS)

# The next two are slow, and their files' names keep them out of `make test`.
test-install: package
	@scripts/setup scripts/packages/test.txt tests/install/packages.txt
	DOWSE_BUILD=$(BUILD) $(PYTEST) $(IN_PARALLEL) -o python_files='slow_*.py' $(or $(TESTS),tests/install)

test-slow: tests
	@scripts/setup tests/slow/packages.txt
	DOWSE_BUILD=$(BUILD) $(PYTEST) -o python_files='slow_*.py' $(or $(TESTS),tests/slow)

# One build with AddressSanitizer, UBSan and libFuzzer's coverage serves the next two targets.
sanitized: setup
	@scripts/setup scripts/packages/test.txt scripts/packages/sanitize.txt
	@$(CONFIGURE) -B $(SANITIZED) -DCMAKE_C_COMPILER=clang -DDOWSE_TESTS=ON -DDOWSE_SANITIZE=ON -DDOWSE_FUZZ=ON
	@cmake --build $(SANITIZED)

test-sanitized: tests sanitized
	DOWSE_BUILD=$(SANITIZED) DOWSE_FIXTURES=$(BUILD)/fixtures $(PYTEST) $(IN_PARALLEL) $(or $(TESTS),$(SANITIZED_TESTS))

fuzz: sanitized
	scripts/fuzz $(SANITIZED) $(FUZZ_SECONDS)

test-guests:
	scripts/guests $(TESTS)

check-ports:
	scripts/check-ports

lint: tests
	@scripts/setup scripts/packages/lint.txt
	DOWSE_BUILD=$(BUILD) scripts/lint

clean:
	rm -rf $(BUILD) $(BUILD)-*
