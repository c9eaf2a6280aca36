#pragma once

#include <string>

#include "cluster/messages.h"
#include "state/replica/state_changes.h"

// What a ps, the owner of a backup, asks of the ps that holds it. Every request gets an Answer.
//
//   kOpenBackup   an Opening. It makes this connection the only one that may use the backup.
//   kFetchBackup  nothing. The answers are the parts of one batch that holds all of the backup.
//   kBackUp       StateChanges, which are in the backup by the time of the answer.
namespace shoal {

SHOAL_FIELDS(ResourceKey, self.container, self.kind, self.name)
SHOAL_FIELDS(TableSpec, self.dtype, self.dim, self.shard, self.num_shards, self.min_count,
             self.filter_counters, self.filter_hashes, self.unadmitted_value, self.steps_to_live,
             self.l2_threshold, self.max_bytes, self.evicts_oldest)
SHOAL_FIELDS(LookupSpec, self.kind, self.key_dtype, self.value_dtype, self.key_shape,
             self.value_shape)
SHOAL_FIELDS(DenseLookupTable::Buckets, self.empty_key, self.deleted_key, self.initial_count,
             self.max_load)
SHOAL_FIELDS(LookupTable::Edit, self.kind, self.keys, self.values)
SHOAL_FIELDS(ClaimTable::NotedVariables, self.note, self.names)
SHOAL_FIELDS(VariableElements, self.key, self.shape, self.first, self.elements)
SHOAL_FIELDS(VariableRows, self.key, self.rows, self.elements)
SHOAL_FIELDS(TableRows::Start, self.spec, self.initial_rows, self.slot_names, self.slot_rows)
SHOAL_FIELDS(TableRows, self.key, self.start, self.is_last, self.next_step, self.rows, self.columns,
             self.waiting, self.removed)
SHOAL_FIELDS(LookupEdits, self.key, self.spec, self.buckets, self.edits)
SHOAL_FIELDS(ClaimNotes, self.key, self.notes)
SHOAL_FIELDS(StateChanges, self.elements, self.variable_rows, self.table_rows, self.lookups,
             self.ends_batch, self.claims, self.drops_others, self.kept)

namespace backup {

struct Opening {
  // The addresses of all the ps, which tell one job from another.
  std::string job;
  // Each process that serves as the owner has a higher one than the last. A new process gives 0.
  uint64_t generation = 0;
  // See BackupGate::MayBeReplaced.
  bool may_be_replaced = false;
};
SHOAL_FIELDS(Opening, self.job, self.generation, self.may_be_replaced)

struct Answer {
  // kAborted means that another process has replaced the one that asks.
  Status status;
  // For kOpenBackup: the caller's generation, whether there is a backup, and its last batch's age.
  uint64_t generation = 0;
  bool has_backup = false;
  std::chrono::milliseconds age{};
  // For kFetchBackup.
  StateChanges changes;
};
SHOAL_FIELDS(Answer, self.status, self.generation, self.has_backup, self.age, self.changes)

}  // namespace backup
}  // namespace shoal
