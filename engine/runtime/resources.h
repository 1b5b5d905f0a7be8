// The processors and memory that this process may use, within its cgroup (v1 or v2).
#pragma once

#include <cstdint>
#include <string>

namespace tilewire {

// `root` is where /proc and /sys are found, which tests move.

// The processors in the affinity mask, or the CPU quota rounded up if that is smaller.
int AvailableThreads(const std::string& root = "");

// The machine's memory, or the cgroup's limit if that is smaller.
int64_t AvailableMemory(const std::string& root = "");

}  // namespace tilewire
