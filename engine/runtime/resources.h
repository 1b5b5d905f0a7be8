// The processors, caches and memory that this process may use, within its cgroup (v1 or v2).
#pragma once

#include <cstdint>
#include <string>

namespace tilewire {

// `root` is where /proc and /sys are found, which tests move.

// The processors in the affinity mask, or the CPU quota rounded up if that is smaller.
int AvailableThreads(const std::string& root = "");

// The machine's memory, or the cgroup's limit if that is smaller.
int64_t AvailableMemory(const std::string& root = "");

// One core's share of the data cache of this level, as the kernel reports it, or 0 if it does not.
int64_t CacheBytesPerCore(int level, const std::string& root = "");

}  // namespace tilewire
