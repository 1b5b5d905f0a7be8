#include "tilewire/engine/runtime/resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace tilewire {
namespace {

using Path = std::filesystem::path;

// The folders of this process's cgroup and of its ancestors, any of which may hold the tightest
// limit. In a container the mount often starts at the cgroup itself, which the top folder covers.
std::vector<Path> CgroupFolders(const std::string& root, const std::string& controller) {
  const Path mounts = root + "/sys/fs/cgroup";
  std::vector<Path> folders = {mounts, mounts / controller};
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    const bool unified = fields[1].empty();
    if (!unified && !absl::c_linear_search(controllers, controller)) continue;
    for (Path folder : {mounts / fields[1], unified ? mounts : mounts / controller}) {
      folders.push_back(folder);
      for (const Path& part : Path(fields[2]).relative_path()) folders.push_back(folder /= part);
    }
  }
  return folders;
}

// The number at `position` in a file, or 0 if the file is missing or says "max".
int64_t ReadNumber(const Path& path, int position = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int i = 0; i <= position; ++i) {
    if (!(file >> number)) return 0;
  }
  return number;
}

std::string ReadWord(const Path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

// The processors in a mask such as "00ff,0000000f".
int64_t CountProcessors(const Path& path) {
  int64_t count = 0;
  for (const absl::string_view group : absl::StrSplit(ReadWord(path), ',')) {
    uint32_t bits = 0;
    if (absl::SimpleHexAtoi(group, &bits)) count += std::popcount(bits);
  }
  return std::max<int64_t>(count, 1);
}

int64_t AffinityCount() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return std::max<int64_t>(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

}  // namespace

int AvailableThreads(const std::string& root) {
  int64_t threads = AffinityCount();
  const auto obey = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) threads = std::min(threads, (quota - 1) / period + 1);
  };
  for (const Path& folder : CgroupFolders(root, "cpu")) {
    obey(ReadNumber(folder / "cpu.max"), ReadNumber(folder / "cpu.max", 1));
    obey(ReadNumber(folder / "cpu.cfs_quota_us"), ReadNumber(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(threads);
}

int64_t AvailableMemory(const std::string& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const Path& folder : CgroupFolders(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (const int64_t limit = ReadNumber(folder / name); limit > 0)
        bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

int64_t CacheBytesPerCore(int level, const std::string& root) {
  const Path cpu = root + "/sys/devices/system/cpu/cpu0";
  for (int index = 0;; ++index) {
    const Path cache = cpu / "cache" / absl::StrCat("index", index);
    const int64_t found = ReadNumber(cache / "level");
    if (found == 0) return 0;
    if (found != level || ReadWord(cache / "type") == "Instruction") continue;
    const int64_t cores = CountProcessors(cache / "shared_cpu_map") /
                          CountProcessors(cpu / "topology/thread_siblings");
    // The kernel always gives the size in KiB, as in "64K".
    return ReadNumber(cache / "size") * 1024 / std::max<int64_t>(cores, 1);
  }
}

}  // namespace tilewire
