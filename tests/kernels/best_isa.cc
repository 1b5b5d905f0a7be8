// Prints the instruction set that the engine chooses for this processor.
#include <cstdio>

#include "tilewire/engine/runtime/cpu.h"

int main() { std::printf("chose %s.\n", tilewire::Name(tilewire::DetectCpu().isa)); }
