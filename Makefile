BUILD ?= build

.PHONY: all test lint clean

all:
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)
	cmake --build $(BUILD)

test: CMAKE_FLAGS += -DWARPGUARD_TESTS=ON
test: all
	ctest --test-dir $(BUILD) --output-on-failure
	WARPGUARD_BUILD=$(BUILD) pytest

lint: CMAKE_FLAGS += -DWARPGUARD_TESTS=ON
lint: all
	scripts/lint $(BUILD) $(FILES)

clean:
	rm -rf $(BUILD)
