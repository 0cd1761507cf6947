-- Decides a batch of requests in one transaction, where version 1 took a transaction for each.

DROP FUNCTION acquire;

-- When `_count` more grants fit within all the limits, for which the four arrays have an entry each.
-- It is null if nothing stands in their way. `_count` must be no more than empty buckets would take.
CREATE FUNCTION free_at(
    _now bigint, _caller text, _cost bigint, _count bigint,
    _buckets text[], _calls bigint[], _per bigint[], _concurrent bigint[]
) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT greatest((SELECT until FROM throttles WHERE caller = _caller), max(greatest(
            -- The newest call that must leave the window to make room.
            (SELECT at + l.per FROM calls WHERE bucket = l.bucket AND before < (
                SELECT before + cost FROM calls WHERE bucket = l.bucket ORDER BY before DESC LIMIT 1
            ) - greatest(l.most - _cost * _count, 0) AND l.most IS NOT NULL ORDER BY before DESC LIMIT 1),
            (SELECT lapses FROM holds WHERE bucket = l.bucket AND renewed > _now AND l.concurrent IS NOT NULL
                ORDER BY lapses DESC OFFSET coalesce(l.concurrent - _count, 0) LIMIT 1)
        )))
        FROM unnest(_buckets, _calls, _per, _concurrent) l (bucket, most, per, concurrent));
END $$;

-- Grants as many as it can of `_wanted` equal requests, and gives the wait for the rest. They share
-- one row of `calls`. Their permits are `_permit` followed by 1, 2 and so on. The buckets must be locked.
CREATE FUNCTION grant_permits(
    _now bigint, _caller text, _cost bigint, _wanted bigint, _permit text, _hold bigint, _lease bigint,
    _buckets text[], _calls bigint[], _per bigint[], _concurrent bigint[], OUT granted bigint, OUT wait bigint
) LANGUAGE plpgsql AS $$
DECLARE
    -- What empty buckets would take. A request that costs more than a window holds still fits alone.
    _most bigint := (
        SELECT greatest(least(_wanted, min(l.most / nullif(_cost, 0)), min(l.concurrent)), 1)
        FROM unnest(_calls, _concurrent) l (most, concurrent));
    _tried bigint := _most;
BEGIN
    -- A binary search, which starts with the usual answer.
    granted := 0;
    WHILE granted < _most LOOP
        IF free_at(_now, _caller, _cost, _tried, _buckets, _calls, _per, _concurrent) > _now THEN
            _most := _tried - 1;
        ELSE
            granted := _tried;
        END IF;
        _tried := (granted + _most + 1) / 2;
    END LOOP;

    IF granted > 0 AND _cost > 0 THEN
        INSERT INTO calls
        SELECT l.bucket,
            coalesce((SELECT before + cost FROM calls WHERE bucket = l.bucket ORDER BY before DESC LIMIT 1), 0),
            least(_cost * granted, max(l.most)), _now, _now + max(l.per)
        FROM unnest(_buckets, _calls, _per) l (bucket, most, per) WHERE l.most IS NOT NULL GROUP BY l.bucket;
    END IF;
    IF granted > 0 AND 0 < ANY (_concurrent) THEN
        INSERT INTO holds
        SELECT DISTINCT _permit || n, l.bucket, _now + _hold, _now + least(_hold, _lease)
        FROM unnest(_buckets, _concurrent) l (bucket, concurrent), generate_series(1, granted) n
        WHERE l.concurrent IS NOT NULL;
    END IF;
    wait := 0;
    IF granted < _wanted THEN
        wait := greatest(free_at(_now, _caller, _cost, 1, _buckets, _calls, _per, _concurrent) - _now, 0);
    END IF;
END $$;

-- The first six arrays have an entry for each kind of request, and so has the result. The other four
-- have the limits of one kind after another, and `_limit_counts` says how many each kind has.
CREATE FUNCTION acquire(
    _callers text[], _costs bigint[], _wanted bigint[], _permits text[], _holds bigint[], _limit_counts bigint[],
    _buckets text[], _calls bigint[], _per bigint[], _concurrent bigint[], _lease bigint
) RETURNS TABLE (granted bigint, wait bigint) LANGUAGE plpgsql AS $$
DECLARE
    _key bigint;
    _now bigint;
    _from integer;
    _to integer := 0;
BEGIN
    -- Everyone locks in the same order, so no two hosts can wait for each other.
    FOR _key IN SELECT DISTINCT lock_key('bucket/' || it) FROM unnest(_buckets) it ORDER BY 1 LOOP
        PERFORM pg_advisory_xact_lock(_key);
    END LOOP;

    FOR _n IN 1 .. cardinality(_callers) LOOP
        _now := clock();
        _from := _to + 1;
        _to := _to + _limit_counts[_n];
        RETURN QUERY SELECT * FROM grant_permits(
            _now, _callers[_n], _costs[_n], _wanted[_n], _permits[_n], _holds[_n], _lease,
            _buckets[_from:_to], _calls[_from:_to], _per[_from:_to], _concurrent[_from:_to]);
    END LOOP;

    -- Only frees space. Done now and then, and never waiting for a row.
    IF random() < greatest(cardinality(_buckets), 1) / 32.0 THEN
        DELETE FROM calls WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM calls WHERE expires < _now ORDER BY expires LIMIT 2000 FOR UPDATE SKIP LOCKED));
        DELETE FROM holds WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM holds WHERE renewed < _now - 6 * _lease LIMIT 2000 FOR UPDATE SKIP LOCKED));
        DELETE FROM throttles WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM throttles WHERE until < _now LIMIT 2000 FOR UPDATE SKIP LOCKED));
    END IF;
END $$;

-- Does not wait for the disk. If a crash undoes a release, the permit is held until its lease ends.
CREATE FUNCTION release_permits(_permits text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    DELETE FROM holds WHERE permit = ANY (_permits);
END $$;
