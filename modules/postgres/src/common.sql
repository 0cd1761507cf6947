-- What the store and the limiter both need.

CREATE TABLE lf_versions (part text PRIMARY KEY, version integer NOT NULL);

-- Microseconds since 1970. Read it after any wait for a lock.
CREATE FUNCTION clock() RETURNS bigint LANGUAGE sql AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint
$$;

-- Advisory locks belong to the whole database, so each names its schema.
CREATE FUNCTION lock_key(name text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT hashtextextended(current_schema() || '/' || name, 0)
$$;
