-- One row for each grant that is still in a window. `before` is the cost of all earlier grants of
-- the bucket, so the cost from a row onwards is one subtraction.
CREATE TABLE calls (
    bucket text COLLATE "C" NOT NULL,
    before bigint NOT NULL,
    cost bigint NOT NULL,
    at bigint NOT NULL,
    expires bigint NOT NULL,
    PRIMARY KEY (bucket, before)
);
CREATE INDEX calls_expired ON calls (expires);

-- A permit's place in a bucket. It is held until `renewed`, which its host keeps moving towards `lapses`.
CREATE TABLE holds (
    permit text COLLATE "C" NOT NULL,
    bucket text COLLATE "C" NOT NULL,
    lapses bigint NOT NULL,
    renewed bigint NOT NULL,
    PRIMARY KEY (permit, bucket)
);
CREATE INDEX holds_of_bucket ON holds (bucket, renewed);
CREATE INDEX holds_expired ON holds (renewed);

CREATE TABLE throttles (caller text COLLATE "C" PRIMARY KEY, until bigint NOT NULL);
CREATE INDEX throttles_expired ON throttles (until);

-- Gives 0 for a grant, and else the wait. The four arrays have an entry for each limit.
CREATE FUNCTION acquire(
    _caller text, _cost bigint, _permit text, _hold bigint, _lease bigint,
    _buckets text[], _calls bigint[], _per bigint[], _concurrent bigint[]
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _key bigint;
    _now bigint;
    _free bigint;
BEGIN
    -- Everyone locks in the same order, so no two callers can wait for each other.
    FOR _key IN SELECT DISTINCT lock_key('bucket/' || it) FROM unnest(_buckets) it ORDER BY 1 LOOP
        PERFORM pg_advisory_xact_lock(_key);
    END LOOP;
    _now := clock();

    SELECT greatest((SELECT until FROM throttles WHERE caller = _caller), max(greatest(
        -- The newest call that must leave the window to make room.
        (SELECT at + l.per FROM calls WHERE bucket = l.bucket AND before < (
            SELECT before + cost FROM calls WHERE bucket = l.bucket ORDER BY before DESC LIMIT 1
        ) - greatest(l.most - _cost, 0) AND l.most IS NOT NULL ORDER BY before DESC LIMIT 1),
        (SELECT lapses FROM holds WHERE bucket = l.bucket AND renewed > _now AND l.concurrent IS NOT NULL
            ORDER BY lapses DESC OFFSET coalesce(l.concurrent, 1) - 1 LIMIT 1)
    ))) INTO _free
    FROM unnest(_buckets, _calls, _per, _concurrent) l (bucket, most, per, concurrent);
    IF _free > _now THEN
        RETURN _free - _now;
    END IF;

    INSERT INTO calls
    SELECT l.bucket,
        coalesce((SELECT before + cost FROM calls WHERE bucket = l.bucket ORDER BY before DESC LIMIT 1), 0),
        least(_cost, max(l.most)), _now, _now + max(l.per)
    FROM unnest(_buckets, _calls, _per) l (bucket, most, per)
    WHERE l.most IS NOT NULL AND _cost > 0 GROUP BY l.bucket;
    INSERT INTO holds
    SELECT DISTINCT _permit, l.bucket, _now + _hold, _now + least(_hold, _lease)
    FROM unnest(_buckets, _concurrent) l (bucket, concurrent) WHERE l.concurrent IS NOT NULL;

    -- Only frees space. Done now and then, and never waiting for a row.
    IF random() < 1.0 / 32 THEN
        DELETE FROM calls WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM calls WHERE expires < _now ORDER BY expires LIMIT 1000 FOR UPDATE SKIP LOCKED));
        DELETE FROM holds WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM holds WHERE renewed < _now - 6 * _lease LIMIT 1000 FOR UPDATE SKIP LOCKED));
        DELETE FROM throttles WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM throttles WHERE until < _now LIMIT 1000 FOR UPDATE SKIP LOCKED));
    END IF;
    RETURN 0;
END $$;
