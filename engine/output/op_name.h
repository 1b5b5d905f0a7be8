// What an op is called, and what the op reference says of it.
#pragma once

namespace tilewire {

struct OpName {
  const char* name;
  const char* summary;
};

}  // namespace tilewire
