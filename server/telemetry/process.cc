// What the system says about this process.
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <fstream>

#include "tilewire/server/telemetry/metrics.h"

namespace tilewire::server {
namespace {

const std::chrono::system_clock::time_point kStartTime = std::chrono::system_clock::now();

double SecondsOf(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) * 1e-6;
}

}  // namespace

std::vector<Sample> SampleProcess() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  double virtual_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> virtual_pages >> resident_pages;
  const auto page = static_cast<double>(sysconf(_SC_PAGESIZE));
  return {
      {"process_cpu_seconds_total", "User and system CPU time.",
       SecondsOf(usage.ru_utime) + SecondsOf(usage.ru_stime)},
      {"process_resident_memory_bytes", "Resident memory.", resident_pages * page},
      {"process_virtual_memory_bytes", "Virtual memory.", virtual_pages * page},
      {"process_start_time_seconds", "When the process started, since the Unix epoch.",
       Seconds(kStartTime.time_since_epoch())},
  };
}

}  // namespace tilewire::server
