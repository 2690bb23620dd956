#include "executor/table/row_pull.h"

#include <absl/container/flat_hash_map.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/trace.h>

#include "executor/table/id_hash.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

Tensor ids_on_host(const Tensor& ids) {
  require(ids && ids.dtype() == int64, "a keyed table takes int64 ids, not {}", ids);
  return ids.to(cpu).contiguous();
}

// Where the ids of each sample start, and then where they end.
std::vector<int64_t> starts_of_samples(const Batch& part, const IdField& field) {
  const Tensor& ids = part[field.ids];
  std::vector<int64_t> starts(part.size() + 1);
  if (field.offsets.empty()) {
    require(
        ids.rank() > 0 && ids.size(0) == part.size(),
        "a keyed table cannot tell whose ids the field '{}' holds, as it is {} for {} samples; name its offsets too",
        field.ids, ids.shape(), part.size());
    for (int64_t i = 0; i <= part.size(); ++i) starts[i] = i * (ids.numel() / part.size());
    return starts;
  }
  const std::vector<int64_t> offsets = part[field.offsets].to_vector<int64_t>();
  const int64_t bags = std::ssize(offsets) - 1;
  require(bags >= 0 && bags % part.size() == 0 && offsets[0] == 0 && offsets.back() == ids.numel() &&
              std::ranges::is_sorted(offsets),
          "the field '{}' must ascend from 0 to the {} ids of '{}', with equally many bags for each of {} samples",
          field.offsets, ids.numel(), field.ids, part.size());
  for (int64_t i = 0; i <= part.size(); ++i) starts[i] = offsets[i * (bags / part.size())];
  return starts;
}

}  // namespace

struct RowPull::Requests {
  using Numbers = absl::flat_hash_map<uint64_t, uint32_t, IdHash>;

  // A field of a batch, as it was when its ids were numbered.
  struct Field {
    Tensor ids;
    uint64_t version;
    int group;
    std::vector<uint32_t> numbers;
  };

  void add(const Batch& part, int group, const IdField& field, const std::string& label_field) {
    const Tensor on_host = ids_on_host(part[field.ids]);
    const std::span<const int64_t> ids = on_host.values<int64_t>();
    Numbers& numbers = of_groups.try_emplace(group, ids.size() / 2).first->second;
    std::vector<uint32_t> found(ids.size());
    if (in_order.empty()) in_order.reserve(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i + prefetch_distance < ids.size()) prefetch_entry(numbers, ids[i + prefetch_distance]);
      const auto [entry, is_new] = numbers.try_emplace(ids[i], in_order.size());
      if (is_new) in_order.push_back({static_cast<uint64_t>(ids[i])});
      found[i] = entry->second;
    }
    for (const uint32_t number : found) ++in_order[number].shows;
    if (!label_field.empty() && !ids.empty() && part.size() > 0) count_clicks(part, field, label_field, found);
    fields.push_back({part[field.ids], part[field.ids].version(), group, std::move(found)});
  }

  void count_clicks(const Batch& part, const IdField& field, const std::string& label_field,
                    std::span<const uint32_t> numbers) {
    const std::vector<float> labels = part[label_field].to_vector<float>();
    require(std::ssize(labels) == part.size(), "a keyed table needs a label for each of {} samples, but '{}' is {}",
            part.size(), label_field, part[label_field].shape());
    const std::vector<int64_t> starts = starts_of_samples(part, field);
    for (size_t sample = 0; sample < labels.size(); ++sample) {
      for (int64_t i = starts[sample]; labels[sample] > 0 && i < starts[sample + 1]; ++i) ++in_order[numbers[i]].clicks;
    }
  }

  // By sample group: the number in `in_order` of each id's request.
  std::map<int, Numbers> of_groups;
  std::vector<RowRequest> in_order;
  std::vector<Field> fields;
};

RowPull::RowPull(const Communicator& world, KeyedRows& table, std::span<const Batch> parts, PullPurpose purpose)
    : world_(world), table_(table), purpose_(purpose), requests_(std::make_unique<Requests>()) {
  const RecordEvent scope("pull rows", EventType::communication);
  require_ranks_of(table, world);
  for (const Batch& part : parts) {
    if (part.fields.empty()) continue;
    const int group = purpose == PullPurpose::reproducible_training ? part.shard.value_or(0) : 0;
    for (const IdField& field : table.options.fields)
      requests_->add(part, group, field, trains() ? table.options.labels : "");
  }
  std::vector<RowRequest>& own = requests_->in_order;
  routed_ = send_to_owners(world, Tensor::wrap(own.data(), {std::ssize(own), 2}, int64));
  owned_.emplace(table, std::span(routed_.received.data<RowRequest>(), routed_.received.size(0)), purpose);

  const auto send_back = [&](const Tensor& answers) {
    Tensor room = Tensor::empty({std::ssize(own), answers.size(1)});
    if (world.overlaps()) {
      transfers_.push_back(start_all_to_all(world, answers, room, routed_.received_lengths, routed_.sent_lengths));
    } else {
      all_to_all(world, answers, room, routed_.received_lengths, routed_.sent_lengths);
    }
    return room;
  };
  values_ = send_back(owned_->values_for_requests());
  if (table.options.has_cvm) counts_ = send_back(owned_->counts_for_requests());
  table.pulls.push_back(this);
}

RowPull::~RowPull() { std::erase(table_.pulls, this); }

const Tensor& RowPull::arrived(Tensor& answers) {
  for (const Work& transfer : std::exchange(transfers_, {})) transfer.wait();
  return answers = answers.to(world_.device());
}

const Tensor& RowPull::values() { return arrived(values_); }
const Tensor& RowPull::counts() { return arrived(counts_); }

Tensor RowPull::places_of(const Tensor& ids, int sample_group) const {
  const int group = purpose_ == PullPurpose::reproducible_training ? sample_group : 0;
  const Tensor places = Tensor::empty(ids.shape(), int64);
  // A whole field needs no second search, and no copy from a card.
  for (const Requests::Field& field : requests_->fields) {
    if (field.ids.address() != ids.address() || field.ids.numel() != ids.numel() || ids.dtype() != int64 ||
        !field.ids.is_contiguous() || !ids.is_contiguous() || field.version != ids.version() || field.group != group)
      continue;
    std::ranges::transform(field.numbers, places.data<int64_t>(),
                           [&](uint32_t number) { return routed_.places[number]; });
    return places.to(world_.device());
  }
  const Tensor on_host = ids_on_host(ids);
  const Requests::Numbers& numbers = requests_->of_groups[group];
  std::ranges::transform(on_host.values<int64_t>(), places.data<int64_t>(), [&](int64_t id) {
    const auto entry = numbers.find(id);
    require(entry != numbers.end(),
            "a keyed table has not pulled the id {}; it must be in a field of the batch that KeyedTableOptions::fields "
            "names",
            id);
    return routed_.places[entry->second];
  });
  return places.to(world_.device());
}

Tensor RowPull::push(const Gradient& gradient) const {
  const RecordEvent scope("push gradients", EventType::communication);
  const auto* sparse = std::get_if<SelectedRows>(&gradient);
  const Tensor sent = sparse == nullptr ? Tensor::zeros(values_.shape())
                      : world_.device().is_cpu()
                          ? sum_by_row(sparse->rows.contiguous(), sparse->value.contiguous(), values_.size(0))
                          : to_dense(*sparse).to(cpu);
  const Tensor received = Tensor::empty({routed_.received.size(0), table_.store.width()});
  all_to_all(world_, sent, received, routed_.sent_lengths, routed_.received_lengths);
  return owned_->sum_of(received);
}

Tensor cvm_of_counts(const Variable& counts) {
  const Tensor logarithms = log(counts + 1).value();
  const Tensor shows = logarithms.slice(1, 0, 1);
  return concat({shows, logarithms.slice(1, 1, 1) - shows}, 1).value();
}

}  // namespace paddle_dp
