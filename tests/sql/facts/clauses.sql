SELECT p, count(*), sum(x) FROM c GROUP BY p;
-- not null: count
-- keys: (p)

SELECT id, n, count(*) FROM p GROUP BY id;
-- not null: id, n, count
-- keys: (id)

SELECT count(*), max(n) FROM p;
-- not null: count
-- keys: ()
-- at most: 1

SELECT max(id, n) FROM p;

SELECT count(*) FROM p WHERE id = 1 GROUP BY n;
-- not null: count
-- keys: ()
-- at most: 1

SELECT id, n, count(*) FROM p GROUP BY ROLLUP (id, n);
-- not null: count

SELECT n, grouping(n) FROM p GROUP BY GROUPING SETS (n, n);

SELECT DISTINCT a, b FROM heap;
-- keys: (a, b)

SELECT DISTINCT ON (a) a, b FROM heap;
-- keys: (a)

SELECT DISTINCT ON (a) a, generate_series(1, 2) AS g FROM heap ORDER BY a;

SELECT id, generate_series(1, 2) AS g FROM p;
-- not null: id

SELECT count(*), generate_series(1, 2) AS g FROM p;
-- not null: count

SELECT id, random() AS a, random() AS b FROM p;
-- not null: id
-- keys: (id)

SELECT id, row_number() OVER (), lag(n) OVER () FROM p;
-- not null: id, row_number
-- keys: (id)

SELECT a FROM heap LIMIT 2;
-- at most: 2

SELECT a FROM heap ORDER BY a FETCH FIRST 1 ROW WITH TIES;

SELECT id, x FROM p UNION SELECT n, n FROM c;
-- not null: id
-- keys: (id, x)

SELECT id FROM p WHERE id = 1 UNION ALL SELECT 2;
-- not null: id
-- at most: 2

SELECT a FROM heap INTERSECT ALL SELECT 1;
-- not null: a
-- keys: ()
-- at most: 1

SELECT n FROM p EXCEPT SELECT a FROM heap;
-- not null: n
-- keys: (n)

VALUES (1, 1), (2, NULL);
-- not null: column1
-- at most: 2

WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL (SELECT n + 1 FROM r WHERE n < 3 LIMIT 1)) TABLE r;
-- not null: n
