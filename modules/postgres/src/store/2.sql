-- Lets transactions write side by side, where version 1 had them take turns under one lock.
--
-- A writer first takes one of 16 advisory locks, its lane, and keeps it until it commits. It then
-- locks kv keys, new ids and existing items, in that order and each kind sorted, so no writers can
-- deadlock. Claims and sweeps skip what is locked.
--
-- Each procedure commits before it announces its changes. A transaction that notifies holds a lock
-- on the whole server until it has committed, and one that writes nothing else needs no sync.

DROP FUNCTION commit_items, settle, move_items, sweep, resize, announce;

-- A queue's size is the sum over its lanes, so that no writer waits for another's row. The new name
-- stops a host of version 1, which would misread the rows.
ALTER TABLE sizes RENAME TO lane_sizes;
ALTER TABLE lane_sizes ADD lane integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT sizes_pkey, ADD PRIMARY KEY (queue, state, lane);

CREATE FUNCTION lanes() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT 16';

CREATE FUNCTION lane_key(_lane integer) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT lock_key('lanes') # _lane
$$;

CREATE FUNCTION take_lane() RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    FOR _lane IN 0 .. lanes() - 1 LOOP
        IF pg_try_advisory_xact_lock(lane_key(_lane)) THEN
            RETURN _lane;
        END IF;
    END LOOP;
    PERFORM pg_advisory_xact_lock(lane_key(pg_backend_pid() % lanes()));
    RETURN pg_backend_pid() % lanes();
END $$;

-- Makes this transaction the only writer. It must hold no lane yet.
CREATE FUNCTION take_all_lanes() RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(lane_key(lane)) FROM generate_series(0, lanes() - 1) lane;
    RETURN 0;
END $$;

-- Gives a `seq` up to which no item is still to appear, and which covers every earlier commit.
-- Whoever has drawn such a number holds a lane, so it is enough to see each lane free once.
CREATE FUNCTION horizon() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _drawn bigint := (SELECT last_value - (NOT is_called)::integer FROM items_seq_seq);
BEGIN
    PERFORM pg_advisory_lock_shared(lane_key(lane)), pg_advisory_unlock_shared(lane_key(lane))
    FROM generate_series(0, lanes() - 1) lane;
    RETURN _drawn;
END $$;

CREATE FUNCTION resize(_lane integer, _queue text, _state text, _by bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _by <> 0 THEN
        INSERT INTO lane_sizes VALUES (_queue, _state, _by, _lane)
        ON CONFLICT (queue, state, lane) DO UPDATE SET size = lane_sizes.size + _by;
    END IF;
END $$;

-- Every host hears each change: `q` and a queue, or `e` and an ended item.
--
-- A busy writer would wake them all for each batch. So when a session has the same changes again
-- within a tick of 10 ms, it puts `+` before them, and does not repeat them for the rest of that
-- tick. A listener takes such a change to happen now, and once more a tick later.
CREATE FUNCTION announce(_changes text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _news text := clock() / 10000 || _changes::text;
    _last text := current_setting('lf.announced', true);
    _prefix text;
    _change text;
BEGIN
    IF cardinality(_changes) = 0 OR _last = '+' || _news THEN
        RETURN;
    END IF;
    _prefix := CASE _last WHEN _news THEN '+' ELSE '' END;
    PERFORM set_config('lf.announced', _prefix || _news, false);
    FOREACH _change IN ARRAY _changes LOOP
        PERFORM pg_notify(current_schema(), _prefix || _change);
    END LOOP;
END $$;

-- Applies a batch of commits as if one by one. `_limits` has an entry for each commit. The other
-- arrays are the columns of the pushes, the wakes and the swaps, each led by its commit's number.
CREATE PROCEDURE commit_items(
    _limits bigint[],
    _pushers integer[], _ids text[], _queues text[], _states text[], _bodies bytea[], _keys text[],
    _wakers integer[], _woken_queues text[], _woken_keys text[],
    _swappers integer[], _installs text[], _kv_keys bytea[], _expected text[], _values text[],
    INOUT conflicting integer[] DEFAULT '{}', INOUT over_limit integer[] DEFAULT '{}', INOUT added text[] DEFAULT '{}'
) LANGUAGE plpgsql AS $$
DECLARE
    -- The most items that a transaction adds beside others. It bounds what a count cannot see.
    _share CONSTANT integer := 4000;
    _lane integer := take_lane();
    _waiting bigint;
    _room bigint;
    _is_alone boolean := false;
    _is_near_limit boolean;
    _first integer;
    -- The number of the last commit whose pushes have been dealt with.
    _inserted integer := 0;
    _changes text[] := '{}';
    _now bigint;
    _swap integer;
    _it record;
BEGIN
    LOOP
        SELECT coalesce(sum(size), 0) INTO _waiting FROM lane_sizes WHERE state <> 'done';
        _is_near_limit := _waiting + cardinality(_ids) + lanes() * _share >= ANY (_limits);
        IF _is_near_limit THEN
            SELECT min(it) - _waiting INTO _room FROM unnest(_limits) it WHERE it > _waiting;
        END IF;
        EXIT WHEN _is_alone OR (cardinality(_ids) <= _share AND coalesce(_room > lanes() * _share, true));
        COMMIT;
        _lane := take_all_lanes();
        _is_alone := true;
    END LOOP;
    IF cardinality(_installs) > 0 THEN
        -- Locks each key, even an unset one, for which a row with no JSON in it stands in.
        INSERT INTO kv SELECT DISTINCT install, key, '' FROM unnest(_installs, _kv_keys) it (install, key)
        ORDER BY install, key ON CONFLICT (install, key) DO UPDATE SET value = kv.value WHERE false;
    END IF;
    _now := clock();

    -- The commits are taken one by one only if any of them might be refused.
    _first := CASE WHEN _is_near_limit OR cardinality(_swappers) > 0 THEN 1 ELSE cardinality(_limits) END;
    FOR _n IN _first .. cardinality(_limits) LOOP
        FOREACH _swap IN ARRAY array_positions(_swappers, _n) LOOP
            PERFORM FROM kv WHERE install = _installs[_swap] AND key = _kv_keys[_swap]
                AND nullif(value, '') IS DISTINCT FROM _expected[_swap];
            IF FOUND THEN
                conflicting := conflicting || _n;
                EXIT;
            END IF;
        END LOOP;
        IF _n = ANY (conflicting) THEN
            NULL;
        ELSIF _limits[_n] <= _waiting THEN
            over_limit := over_limit || _n;
        ELSE
            FOREACH _swap IN ARRAY array_positions(_swappers, _n) LOOP
                UPDATE kv SET value = _values[_swap] WHERE install = _installs[_swap] AND key = _kv_keys[_swap];
            END LOOP;
        END IF;

        -- All the pushes share one insert, unless those of one commit could make the next one full.
        CONTINUE WHEN _n < cardinality(_limits) AND coalesce(_room > cardinality(_ids), true);
        FOR _it IN
            WITH pushed AS (
                INSERT INTO items (id, seq, queue, state, body, key, pushed_at, at)
                SELECT id, seq, queue, state, body, key, _now, CASE state WHEN 'pending' THEN 0 ELSE _now END
                FROM (
                    SELECT *, nextval('items_seq_seq') AS seq
                    FROM unnest(_pushers, _ids, _queues, _states, _bodies, _keys) it (n, id, queue, state, body, key)
                    WHERE n > _inserted AND n <= _n AND n <> ALL (conflicting) AND n <> ALL (over_limit)
                ) numbered ORDER BY id COLLATE "C", seq
                ON CONFLICT (id) DO NOTHING RETURNING id, queue, state
            )
            SELECT queue, state, array_agg(id) AS ids FROM pushed GROUP BY queue, state
        LOOP
            added := added || _it.ids;
            _changes := _changes || ('q' || _it.queue);
            _waiting := _waiting + CASE _it.state WHEN 'done' THEN 0 ELSE cardinality(_it.ids) END;
            PERFORM resize(_lane, _it.queue, _it.state, cardinality(_it.ids));
        END LOOP;
        _inserted := _n;
    END LOOP;

    IF cardinality(_wakers) > 0 THEN
        FOR _it IN
            SELECT DISTINCT keyed.id, it.queue, it.key
            FROM unnest(_wakers, _woken_queues, _woken_keys) it (n, queue, key), LATERAL (
                SELECT id FROM items WHERE queue = it.queue AND key = it.key AND state = 'pending' OFFSET 0
            ) keyed
            WHERE n <> ALL (conflicting || over_limit) ORDER BY keyed.id
        LOOP
            -- A claim whose lease is over may still be settled, so it too must learn of the wake.
            UPDATE items SET woken = mark IS NOT NULL, at = CASE WHEN mark IS NULL THEN 0 ELSE at END
            WHERE id = _it.id AND key || '' = _it.key AND state || '' = 'pending';
            IF FOUND AND 'q' || _it.queue <> ALL (_changes) THEN
                _changes := _changes || ('q' || _it.queue);
            END IF;
        END LOOP;
    END IF;
    FOR _swap IN 1 .. cardinality(_swappers) LOOP
        CONTINUE WHEN _swappers[_swap] <> ALL (conflicting || over_limit);
        DELETE FROM kv WHERE install = _installs[_swap] AND key = _kv_keys[_swap] AND value = '';
    END LOOP;
    COMMIT;
    PERFORM announce(_changes);
END $$;

-- Applies a batch of settlements, each led by its request's number. A fate is `done`, `dead`, `wait`
-- or `hold`. `stood` has, for each request, how many of its claims still stood.
CREATE PROCEDURE settle(
    _requests integer, _settlers integer[], _queues text[], _ids text[], _marks bigint[], _fates text[],
    _spans bigint[], _keys text[], _notes bytea[], INOUT stood bigint[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _lane integer := take_lane();
    _now bigint := clock();
    _changes text[] := '{}';
    _ended_queues text[] := '{}';
    _ended_states text[] := '{}';
    _it record;
    _key text;
BEGIN
    stood := array_fill(0, ARRAY[_requests]);
    FOR _it IN
        SELECT *, fate IN ('done', 'dead') AS ends
        FROM unnest(_settlers, _queues, _ids, _marks, _fates, _spans, _keys, _notes)
            WITH ORDINALITY it (n, queue, id, mark, fate, span, key, note, place)
        ORDER BY id COLLATE "C", place
    LOOP
        UPDATE items SET
            state = CASE WHEN _it.ends THEN _it.fate ELSE state END,
            at = CASE WHEN _it.fate = 'wait' AND woken THEN 0 ELSE _now + _it.span END,
            mark = CASE _it.fate WHEN 'hold' THEN mark END,
            key = coalesce(_it.key, key),
            note = coalesce(_it.note, note)
        -- Joined to nothing, so that the id's is the only index that could serve.
        WHERE id = _it.id AND queue || '' = _it.queue AND mark = _it.mark RETURNING key INTO _key;
        CONTINUE WHEN NOT FOUND;
        stood[_it.n] := stood[_it.n] + 1;
        IF _it.ends THEN
            _ended_queues := array_append(_ended_queues, _it.queue);
            _ended_states := array_append(_ended_states, _it.fate);
        END IF;
        IF _it.fate = 'wait' THEN
            _changes := array_append(_changes, 'q' || _it.queue);
        ELSIF _it.ends AND _key IS NOT NULL THEN
            _changes := array_append(_changes, 'e' || _it.id);
        END IF;
    END LOOP;
    PERFORM resize(_lane, queue, 'pending', -count(*)), resize(_lane, queue, state, count(*))
    FROM unnest(_ended_queues, _ended_states) it (queue, state) GROUP BY queue, state;
    COMMIT;
    PERFORM announce(_changes);
END $$;

-- Applies a batch of moves, and gives how many items each has moved. A move of a queue's oldest
-- items is the only writer, so that they stay the oldest.
CREATE PROCEDURE move_items(
    _queues text[], _sources text[], _targets text[], _ids text[], _notes bytea[], _most bigint,
    INOUT moved bigint[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _lane integer := CASE WHEN array_position(_ids, NULL) IS NULL THEN take_lane() ELSE take_all_lanes() END;
    _now bigint := clock();
    _changes text[] := '{}';
    _it record;
    _chosen text[];
    _count bigint;
    _ended text[];
BEGIN
    moved := array_fill(0, ARRAY[cardinality(_ids)]);
    FOR _it IN
        SELECT * FROM unnest(_queues, _sources, _targets, _ids, _notes)
            WITH ORDINALITY it (queue, source, target, id, note, n)
        ORDER BY id COLLATE "C", n
    LOOP
        _chosen := ARRAY[_it.id];
        IF _it.id IS NULL THEN
            _chosen := ARRAY(SELECT id FROM items WHERE queue = _it.queue AND state = _it.source ORDER BY seq LIMIT _most);
        END IF;
        WITH changed AS (
            UPDATE items SET state = _it.target, mark = NULL, note = coalesce(_it.note, note),
                at = CASE _it.target WHEN 'pending' THEN 0 ELSE _now END,
                attempts = CASE _it.target WHEN 'pending' THEN 0 ELSE attempts END
            WHERE id = ANY (_chosen) AND queue || '' = _it.queue AND state || '' = _it.source RETURNING id, key
        )
        SELECT count(*), array_agg('e' || id) FILTER (WHERE key IS NOT NULL) INTO _count, _ended FROM changed;
        moved[_it.n] := _count;
        PERFORM resize(_lane, _it.queue, _it.source, -_count), resize(_lane, _it.queue, _it.target, _count);
        IF _it.target <> 'pending' THEN
            _changes := _changes || _ended;
        ELSIF _count > 0 THEN
            _changes := _changes || ('q' || _it.queue);
        END IF;
    END LOOP;
    COMMIT;
    PERFORM announce(_changes);
END $$;

CREATE PROCEDURE sweep(_age bigint, _most bigint, INOUT deleted bigint DEFAULT 0, INOUT wait bigint DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    _lane integer := take_lane();
    _until bigint := clock() - _age;
    _it record;
BEGIN
    FOR _it IN
        WITH swept AS (
            DELETE FROM items WHERE id = ANY (ARRAY(
                SELECT id FROM items WHERE state = 'done' AND at <= _until
                ORDER BY at LIMIT _most FOR UPDATE SKIP LOCKED))
            RETURNING queue
        )
        SELECT queue, count(*) FROM swept GROUP BY queue
    LOOP
        deleted := deleted + _it.count;
        PERFORM resize(_lane, _it.queue, 'done', -_it.count);
    END LOOP;
    SELECT at - _until INTO wait FROM items WHERE state = 'done' ORDER BY at LIMIT 1;
    COMMIT;

    -- Drops the sizes that add up to nothing, so that a queue which is gone leaves no rows.
    IF EXISTS (SELECT FROM lane_sizes GROUP BY queue, state HAVING sum(size) = 0) THEN
        PERFORM take_all_lanes();
        FOR _it IN SELECT queue, state FROM lane_sizes GROUP BY queue, state HAVING sum(size) = 0 LOOP
            DELETE FROM lane_sizes WHERE queue = _it.queue AND state = _it.state;
        END LOOP;
    END IF;
END $$;
