// Multiplies two matrices on the server whose address is the argument.
#include <iostream>

#include "tilewire/client/client.h"

int main(int argc, char** argv) {
  const float a[] = {1, 2, 3, 4};
  const float b[] = {5, 6, 7, 8};

  const auto client = tilewire::Client::Connect(argc > 1 ? argv[1] : "127.0.0.1:50051").value();
  const auto c = client.MatMul(tilewire::TensorRef(a, {2, 2}), tilewire::TensorRef(b, {2, 2}));
  for (const float value : c.value().values<float>()) std::cout << value << ' ';
}
