#include "te/create_prim_func.h"

#include "ir/visit.h"
#include "te/assemble.h"

namespace tw {

PrimFunc create_prim_func(const std::vector<Tensor>& arguments, std::string name) {
  PrimFunc func =
      assemble({std::move(name), {arguments.begin(), arguments.end()}, {}, operations_of(arguments)}).func;
  add_free_scalars(func);
  return func;
}

}  // namespace tw
