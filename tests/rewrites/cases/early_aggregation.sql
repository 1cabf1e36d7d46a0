SELECT count(*) FROM sale s JOIN visit v ON v.client_id = s.client_id WHERE s.price > 0;
--> SELECT COALESCE(sum(part1.row_count), 0)::bigint AS count
--> FROM (
-->   SELECT s.client_id, count(*) AS row_count
-->   FROM sale s
-->   WHERE s.price > 0
-->   GROUP BY s.client_id
--> ) part1
--> JOIN visit v ON v.client_id = part1.client_id
--> (and 2 more)

-- Sums keep their types, and an average its digits.
SELECT c.name, sum(s.quantity), sum(v.item_id), avg(s.price), count(v.day), max(s.paid)
FROM sale s, client c, visit v WHERE s.client_id = c.id AND v.client_id = c.id GROUP BY c.name;
--> SELECT c.name, sum(part1.sum)::bigint AS sum, sum(v.item_id::numeric * part1.row_count),
-->   sum(part1.sum_2)::numeric / COALESCE(sum(part1.count), 0)::bigint AS avg,
-->   COALESCE(sum(num_nonnulls(v.day) * part1.row_count), 0)::bigint AS count,
-->   max(part1.max)
--> FROM (
-->   SELECT s.client_id, count(*) AS row_count, sum(s.quantity), sum(s.price) AS sum_2,
-->     count(s.price), max(s.paid)
-->   FROM sale s
-->   GROUP BY s.client_id
--> ) part1
--> JOIN client c ON part1.client_id = c.id
--> JOIN visit v ON part1.client_id = v.client_id
--> GROUP BY c.name
--> (and 4 more)

SELECT count(*) FILTER (WHERE v.is_paid), bool_and(s.price > 0), count(DISTINCT s.quantity)
FROM sale s JOIN visit v USING (item_id) HAVING sum(s.price) FILTER (WHERE s.quantity > v.client_id) > 0;
--> SELECT COALESCE(sum(part1.count), 0)::bigint AS count, bool_and(s.price > 0),
-->   count(DISTINCT s.quantity)
--> FROM sale s
--> JOIN (
-->   SELECT v.client_id, v.item_id, count(*) AS row_count, count(*) FILTER (WHERE v.is_paid)
-->   FROM visit v
-->   GROUP BY v.client_id, v.item_id
--> ) part1 ON s.item_id = part1.item_id
--> HAVING sum(s.price::numeric * part1.row_count) FILTER (WHERE s.quantity > part1.client_id) > 0

SELECT DISTINCT v.day FROM visit v JOIN sale s ON s.item_id < v.item_id;
--> SELECT DISTINCT part1.day
--> FROM (
-->   SELECT v.day, v.item_id
-->   FROM visit v
-->   GROUP BY v.day, v.item_id
--> ) part1
--> JOIN sale s ON s.item_id < part1.item_id
--> (and 2 more)

-- A division stays above the join, which may drop the zeros.
SELECT sum(6 / s.item_id) FROM sale s JOIN item i ON i.id = s.item_id WHERE i.id > 0;
--> SELECT sum((6 / part1.item_id)::numeric * part1.row_count)::bigint AS sum
--> FROM (
-->   SELECT s.item_id, count(*) AS row_count
-->   FROM sale s
-->   GROUP BY s.item_id
--> ) part1
--> JOIN item i ON i.id = part1.item_id
--> WHERE i.id > 0
--> (and 2 more)

-- A table that is grouped by its key stays, so that its other columns may be shown.
SELECT c.name, count(*) FROM client c JOIN sale s ON s.client_id = c.id GROUP BY c.id;
--> SELECT c.name, COALESCE(sum(part1.row_count), 0)::bigint AS count
--> FROM client c
--> JOIN (
-->   SELECT s.client_id, count(*) AS row_count
-->   FROM sale s
-->   GROUP BY s.client_id
--> ) part1 ON part1.client_id = c.id
--> GROUP BY c.id

-- A subquery's count is its own.
SELECT count(*), (SELECT count(*) FROM city) FROM sale s JOIN visit v USING (client_id)
WHERE EXISTS (SELECT FROM item i WHERE i.id = s.item_id AND i.size > v.item_id);
--> SELECT COALESCE(sum(part1.row_count), 0)::bigint AS count,
-->   (SELECT count(*) FROM city) AS count
--> FROM (
-->   SELECT s.item_id, s.client_id, count(*) AS row_count
-->   FROM sale s
-->   GROUP BY s.item_id, s.client_id
--> ) part1
--> JOIN visit v ON part1.client_id = v.client_id AND EXISTS (
-->     SELECT
-->     FROM item i
-->     WHERE i.id = part1.item_id
-->       AND i.size > v.item_id
-->   )
--> (and 2 more)

SELECT v.day, grouping(v.day), sum(count(*)) OVER w FROM visit v JOIN sale s USING (client_id)
GROUP BY ROLLUP (v.day) WINDOW w AS ();
--> SELECT part1.day, GROUPING(part1.day),
-->   sum(COALESCE(sum(part1.row_count), 0)::bigint) OVER ()
--> FROM (
-->   SELECT v.day, v.client_id, count(*) AS row_count
-->   FROM visit v
-->   GROUP BY v.day, v.client_id
--> ) part1
--> JOIN sale s ON part1.client_id = s.client_id
--> GROUP BY ROLLUP (part1.day)
--> (and 2 more)

-- Floats would be rounded otherwise.
SELECT sum(i.weight) FROM item i JOIN sale s ON s.item_id = i.id;
--> no match

SELECT string_agg(c.name, ',' ORDER BY c.name) FROM client c JOIN sale s ON s.client_id = c.id;
--> no match

-- A row with no match counts once.
SELECT c.name, count(*), count(v.day), sum(s.quantity), count(coalesce(s.id, 0)) FROM client c LEFT JOIN sale s ON s.client_id = c.id AND s.price > 0 LEFT JOIN visit v ON v.client_id = c.id GROUP BY 1;
--> SELECT part1.name, COALESCE(sum(part1.row_count), 0)::bigint AS count,
-->   COALESCE(sum(num_nonnulls(v.day) * part1.row_count), 0)::bigint AS count,
-->   sum(s.quantity::numeric * part1.row_count)::bigint AS sum,
-->   COALESCE(sum(num_nonnulls(COALESCE(s.id, 0)) * part1.row_count), 0)::bigint AS count
--> FROM (
-->   SELECT c.name, c.id, count(*) AS row_count
-->   FROM client c
-->   GROUP BY c.name, c.id
--> ) part1
--> LEFT JOIN sale s ON s.client_id = part1.id AND s.price > 0
--> LEFT JOIN visit v ON v.client_id = part1.id
--> GROUP BY part1.name
--> (and 4 more)

-- WHERE sees the nulls of a LEFT JOIN.
SELECT count(*) FROM visit v LEFT JOIN sale s ON s.client_id = v.client_id, item i WHERE s.item_id IS NULL AND i.id = v.item_id AND coalesce(s.quantity, 0) <= v.client_id;
--> SELECT COALESCE(sum(part1.row_count), 0)::bigint AS count
--> FROM (
-->   SELECT v.client_id, v.item_id, count(*) AS row_count
-->   FROM visit v
-->   GROUP BY v.client_id, v.item_id
--> ) part1
--> LEFT JOIN sale s ON s.client_id = part1.client_id
--> JOIN item i ON i.id = part1.item_id
--> WHERE s.item_id IS NULL
-->   AND COALESCE(s.quantity, 0) <= part1.client_id
--> (and 4 more)

SELECT count(*) FROM client c FULL JOIN sale s ON s.client_id = c.id;
--> no match

SELECT c.name FROM client c JOIN sale s ON s.client_id = c.id;
--> no match
