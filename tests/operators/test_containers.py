"""Lists, dicts and tensor arrays whose contents a tensor decides."""

import collections
import copy
import dataclasses

import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, c, outcome

import autoconvert


@agrees
def test_list_appended_in_loop_and_returned(jit):
    @jit
    def f(n):
        out = []
        for i in tf.range(n):
            if i % 2 == 0:
                out.append(i * i)
        return out

    return [f(c(5)), f(c(0))]


@agrees
def test_list_as_work_stack(jit):
    @jit
    def f(n):
        pending, leaves = [n], 0
        while pending:
            size = pending.pop()
            if size > 1:
                pending.extend([size // 2, size - size // 2])
            else:
                leaves += 1
        return leaves

    return [f(c(1)), f(c(11))]


@agrees
def test_list_indexed_by_tensor(jit):
    @jit
    def f(xs):
        counts = [0, 0, 0]
        for x in xs:
            counts[x] += 1
        return counts

    return [f(c([0, 2, 2, -1])), f(c([1, 1, 1, 0])), outcome(f, c([0, 1, 2, 3]))]


@agrees
def test_list_length_after_helper_appends_in_branch(jit):
    def push(items, value):
        items.append(value)

    @jit
    def f(x):
        items = [1]
        if x > 0:
            push(items, 2)
        return len(items)

    return [f(c(1)), f(c(-1))]


@agrees
def test_dict_entry_updated_through_alias(jit):
    @jit
    def f(x):
        state = {"value": 1}
        alias = state
        if x > 0:
            alias.update(value=5)
        return x * state["value"]

    return [f(c(2)), f(c(-2))]


@agrees_with_breaks
def test_dict_with_keys_from_tensors(jit):
    @jit
    def f(xs):
        counts = {}
        for x in xs:
            counts[int(x)] = counts.get(int(x), 0) + 1
        return counts

    return [f(c([1, 2, 1])), f(c([7, 7, 7]))]


@agrees_with_breaks
def test_dict_key_added_in_branch(jit):
    @jit
    def f(x):
        report = {"value": x}
        if x < 0:
            report.setdefault("warning", "negative")
        return report

    return [f(c(1)), f(c(-1))]


@agrees
def test_append_in_tensor_loop(jit):
    """A list filled in a loop of tensor length can be stacked afterwards."""

    @jit
    def powers(base, count):
        found = []
        value = tf.ones_like(base)
        for _ in tf.range(count):
            value *= base
            found.append(value)
        return tf.stack(found)

    return [powers(c(2.0), c(4)), powers(c(3.0), c(1))]


@agrees
def test_add_n_of_filtered_list(jit):
    """A list appended to under a tensor condition can be passed to tf.add_n."""

    @jit
    def heavy_total(rows):
        kept = [tf.zeros(2)]
        for row in rows:
            if tf.reduce_sum(row) > 2.0:
                kept.append(row)
        return tf.add_n(kept)

    return [heavy_total(c([[1.0, 2.0], [0.0, 1.0], [4.0, 4.0]])), heavy_total(tf.zeros([3, 2]))]


@agrees
def test_list_as_stack(jit):
    """A non-empty list can be pushed to and popped from in a tensor loop."""

    @jit
    def cancel_pairs(tokens):
        stack = [c(-1)]
        for token in tokens:
            if stack[-1] == token:
                stack.pop()
            else:
                stack.append(token)
        return len(stack), stack[-1]

    return [cancel_pairs(c([1, 2, 2, 3])), cancel_pairs(c([5, 6, 6, 5]))]


@agrees
def test_tensor_array_write_not_rebound(jit):
    """A TensorArray write takes effect even when its result is dropped."""

    @jit
    def rectify(values):
        out = tf.TensorArray(tf.float32, size=3, element_shape=())
        for at in tf.range(3):
            out.write(at, values[at] if values[at] > 0 else c(0.5))
        return out.stack()

    return [rectify(c([1.0, -2.0, 3.0])), rectify(c([-1.0, 4.0, -3.0]))]


@agrees
def test_tensor_array_returned(jit):
    """A returned TensorArray is still a TensorArray for the caller."""

    @jit
    def countdown(start):
        out = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
        for at in tf.range(start):
            out = out.write(at, start - at)
        return out

    return [countdown(c(3)).stack(), countdown(c(1)).stack()]


def test_dict_with_a_key_on_some_paths_is_iterated():
    def f(x):
        parts = {"main": x}
        if x > 0:
            parts["extra"] = 10 * x
        return sum(parts.values()), len(parts), {name: 2 * part for name, part in parts.items()}, "extra" in parts

    assert_agrees(f, (c(1),), (c(-1),))


def test_counter_key_added_in_a_loop():
    def f(xs):
        counts = collections.Counter()
        for x in xs:
            if x < 0:
                counts["negative"] += 1
        return dict(counts)

    assert_agrees(f, (c([1, 2]),), (c([-1, -2]),))


def test_item_of_a_staged_list_is_changed_in_place():
    @dataclasses.dataclass
    class Run:
        value: tf.Tensor
        length: int

    def encode(xs):
        runs = []
        for x in xs:
            if runs and runs[-1].value == x:
                runs[-1].length += 1
            else:
                runs.append(Run(x, 1))
        return runs

    assert_agrees(encode, (c([1, 1, 2, 2, 2]),), (c([1, 2, 3, 4, 5]),))


def test_list_is_reset_and_filled_again():
    def batches(xs):
        done, row = [], []
        for x in xs:
            row.append(x)
            if sum(row) > 4:
                done.append(tf.stack(row))
                row = []
        return done

    assert_agrees(batches, (c([1, 5, 2, 2, 2]),), (c([5, 5, 5, 5, 1]),))


def test_copy_of_a_chosen_object_is_not_an_alias():
    @dataclasses.dataclass
    class Point:
        x: int

    def f(which):
        a, b = Point(1), Point(2)
        saved = copy.copy(a if which else b)
        a.x = b.x = 7
        return saved.x

    assert_agrees(f, (c(True),), (c(False),))


def test_deque_as_a_queue_and_as_a_window():
    def f(n):
        queue, window = collections.deque([n]), collections.deque(maxlen=2)
        while queue:
            item = queue.popleft()
            window.append(item)
            if item > 1:
                queue.extend([item // 2, item - 2])
        return list(window)

    assert_agrees(f, (c(1),), (c(6),))


def test_list_with_python_numbers_meets_a_tensor():
    assert_agrees(lambda x: x + [0.0 if x[0] > 0 else -9.0, 1.0], (c([1.0, 2.0]),), (c([-1.0, 2.0]),))


def test_list_changed_in_one_arm_and_replaced_in_the_other():
    def f(x):
        items = [1]
        if x > 0:
            items = []
        else:
            items[0] = x * 2
        return items

    assert_agrees(f, (c(1),), (c(-1),))


def test_returned_stack_of_no_items():
    def f(rows):
        return tf.stack([row for row in rows if row[0] > 0])

    converted = autoconvert.convert(f)
    for rows in (c([[1, 2]]), c([[-1, 2]])):
        assert tf.TensorSpec.from_tensor(converted(rows)) == tf.TensorSpec.from_tensor(f(rows))


def test_pop_of_a_defaultdict_makes_no_default():
    assert_agrees(lambda x: collections.defaultdict(int).pop("missing") + x, (c(1),))


def test_assigning_to_a_slice_that_stops_before_its_start():
    def f(start, stop):
        items = [0, 1, 2, 3]
        items[start:stop] = [9]
        return items

    assert_agrees(f, *[(c(start), c(stop)) for start, stop in [(3, 1), (1, 3), (-1, -3), (1, -1)]])


def test_inner_loop_replaces_a_list_that_an_outer_loop_is_retraced_for():
    def f(n, x):
        items, i = [1], 0
        while i < n:
            i, j = i + 1, 0
            if i > 3:
                break
            while j < n:
                j += 1
                if items:
                    x = items.pop()
                else:
                    if j < 2:
                        return x
                    items = [len(items)]
        return x + len(items)

    assert_agrees(f, (c(0), c(5)), (c(1), c(5)), (c(3), c(5)), numbers_merge=True)


def test_sorted_items_keep_their_own_lists():
    def f(scores):
        beams = [(score, [c(10 * at)]) for at, score in enumerate(tf.unstack(scores))]
        return sorted(beams, key=lambda beam: beam[0])

    assert_agrees(f, (c([1, 2, 3]),), (c([3, 1, 2]),))


@agrees
def test_one_list_passed_twice_is_appended_to_and_read(jit):
    items = []
    return jit(lambda one, other: (one.append(c(1.0)), len(other)))(items, items), items


def test_copies_of_containers_that_hold_tensors():
    record = dataclasses.make_dataclass("Record", ["value"])
    assert_agrees(lambda x: (copy.deepcopy({"w": [x, -x]}), dataclasses.asdict(record(x))), (c(1.0),))


def test_row_changed_after_a_swap():
    def f(pivot):
        rows = [[1, 0], [2, 0], [3, 0]]
        rows[0], rows[pivot] = rows[pivot], rows[0]
        rows[0][1] = 9
        return rows

    assert_agrees(f, (c(2),), (c(0),))


@agrees_with_breaks
def test_alias_inside_the_result(jit):
    @jit
    def f(x):
        items = alias = [1]
        if x < 0:
            items = items + [x]
        items.append(0)
        return items, alias

    return f(c(1)), f(c(-1))
