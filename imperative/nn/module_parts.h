#pragma once

#include <list>
#include <optional>
#include <set>

#include <paddle_dp/module.h>

#include "runtime/base/check.h"

namespace paddle_dp::nn {

/// What all handles to one `Linear` share besides its parameters, so that an adapter reaches the model's own handle.
struct LinearParts {
  /// With the adapter added, when it is first used.
  Tensor merged_weight() const;

  Variable weight;
  /// LoRA's A and B. Undefined without an adapter.
  Variable down{}, up{};
  double scale = 1;
};

struct Module::Parts {
  enum class Kind : uint8_t { parameter, buffer };
  // A parameter, a buffer or a child.
  struct Part {
    std::string name;
    Variable variable;
    Kind kind = Kind::parameter;
    std::optional<Module> child;
  };

  std::vector<Part> in_order;
  std::list<std::pair<Variable, BufferMerge>> merged_buffers;  // Their addresses must stay.
  std::set<std::string> names;
  bool training = true;
  std::optional<LinearParts> linear;

  void claim(const std::string& name) { require(names.insert(name).second, "a module has two parts named '{}'", name); }

  // Under every name that a variable has.
  void list(Kind kind, const std::string& prefix, NamedVariables& all) const {
    for (const Part& part : in_order) {
      if (part.child) part.child->parts_->list(kind, part.name.empty() ? prefix : prefix + part.name + '.', all);
      if (!part.child && part.kind == kind) all.emplace_back(prefix + part.name, part.variable);
    }
  }

  // Under its first name. The others go into `tied`.
  NamedVariables list(std::initializer_list<Kind> kinds, std::map<std::string, std::string>* tied = nullptr) const {
    NamedVariables all;
    for (const Kind kind : kinds) list(kind, "", all);
    NamedVariables distinct;
    std::map<const Tensor*, std::string> first_names;
    for (const auto& [name, variable] : all) {
      const auto [first, is_new] = first_names.try_emplace(&variable.value(), name);
      if (is_new) distinct.emplace_back(name, variable);
      if (!is_new && tied != nullptr && name != first->second) tied->emplace(name, first->second);
    }
    return distinct;
  }

  // `module` and all below it, each once, parents first.
  static std::vector<Module> tree_of(const Module& module) {
    std::vector<Module> tree{module};
    std::set<const Parts*> seen{module.parts_.get()};
    for (size_t i = 0; i < tree.size(); ++i) {
      for (const Part& part : tree[i].parts_->in_order) {
        if (part.child && seen.insert(part.child->parts_.get()).second) tree.push_back(*part.child);
      }
    }
    return tree;
  }

  NamedVariables everything() const { return list({Kind::parameter, Kind::buffer}); }
};

/// The library's way into modules.
struct ModuleAccess {
  using Parts = Module::Parts;
  static Parts& parts(const Module& module) { return *module.parts_; }
  static Variable add_parameter(Module module, const std::string& name, const Tensor& value) {
    return module.add_parameter(name, value);
  }
};

}  // namespace paddle_dp::nn
