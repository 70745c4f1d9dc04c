"""Find the copies among a request's rows, so that no choice or score rests on a row that was learnt from."""

from dataclasses import replace

from woodlot.compute.peers import Peers
from woodlot.errors import InputError, WarningMessage
from woodlot.evaluate.overlap import LearntRows, row_fingerprints
from woodlot.features.rare import MAX_RARE_LEVELS
from woodlot.features.schema import Schema
from woodlot.learn.copies import find_copies
from woodlot.learn.examples import Examples
from woodlot.training.plan import MIN_EVAL_ROWS, Plan


def with_copies_marked(plan: Plan, peers: Peers) -> Plan:
    if not _needs_copies(plan):
        return plan
    plan, eval_set = replace(plan, examples=_marked(plan.examples, peers)), plan.learner.eval_set
    return _without_learnt_rows(plan, eval_set, peers) if eval_set else plan


def learnt_rows(plan: Plan, schema: Schema) -> LearntRows:
    """Of a plan that has been through `with_copies_marked`."""
    own = plan.examples
    if not _needs_copies(plan):
        return LearntRows.of(schema, own.table, own.rows, own.target)
    return LearntRows(row_fingerprints(schema, own.table, own.rows, own.target), own.copies)


def _needs_copies(plan: Plan) -> bool:
    spec, learner = plan.spec, plan.learner
    holds_rows_out = spec.validation.method != "none" or learner.holds_rows_out or spec.tune
    return bool(holds_rows_out or learner.has_out_of_bag or learner.eval_set or _may_pool(plan.examples))


def _may_pool(examples: Examples) -> bool:
    """Whether a category has levels enough to forget the rare ones, which copies must not make common."""
    table = examples.table
    names = (
        name
        for name in examples.columns
        if table.types[name] == "categorical" or name in examples.categorical
    )
    return any(len(table.coded(name).distinct) > MAX_RARE_LEVELS for name in names)


def _marked(examples: Examples, peers: Peers) -> Examples:
    copies = peers.once(lambda: find_copies(examples.table, examples.columns, examples.rows, examples.target))
    return examples if copies is None else replace(examples, copies=copies)


def _without_learnt_rows(plan: Plan, eval_set: Examples, peers: Peers) -> Plan:
    schema, warnings = plan.examples.schema(peers), plan.warnings
    new = (eval_set.table, eval_set.rows, eval_set.target)
    is_learnt = peers.once(lambda: learnt_rows(plan, schema).find(row_fingerprints(schema, *new)))
    if n_learnt := int(is_learnt.sum()):
        found = (
            f"{n_learnt:,} of the {len(eval_set):,} rows of early_stopping are also among the training rows"
        )
        if len(eval_set) - n_learnt < MIN_EVAL_ROWS:
            raise InputError("bad_validation", f"{found}. Give at least {MIN_EVAL_ROWS} that are not.")
        eval_set = eval_set.take(~is_learnt)
        warnings = [*warnings, WarningMessage("training_rows", f"{found}, and were left out of it.")]
    return replace(plan, learner=replace(plan.learner, eval_set=_marked(eval_set, peers)), warnings=warnings)
