SELECT c.name, count(*), sum(s.quantity), avg(v.item_id) FROM visit v FULL JOIN sale s ON s.client_id = v.client_id RIGHT JOIN client c ON c.id = v.client_id GROUP BY 1
--> SELECT c.name, COALESCE(sum(COALESCE(groups.count, 1)), 0)::bigint AS count,
-->   sum(s.quantity::numeric * COALESCE(groups.count, 1))::bigint AS sum,
-->   sum(groups.sum)::numeric / COALESCE(sum(groups.count_2), 0)::bigint AS avg
--> FROM (
-->   SELECT v.client_id, count(*), sum(v.item_id), count(v.item_id) AS count_2
-->   FROM visit v
-->   GROUP BY v.client_id
--> ) groups
--> FULL JOIN sale s ON s.client_id = groups.client_id
--> RIGHT JOIN client c ON c.id = groups.client_id
--> GROUP BY c.name
--> (and 1 more)

-- A row with no match counts, and only ON may filter the side that gets nulls.
SELECT count(coalesce(v.item_id, 0)), max(v.day) FROM visit v RIGHT JOIN client c ON c.id = v.client_id AND v.is_paid WHERE v.item_id IS NULL
--> SELECT COALESCE(sum(num_nonnulls(COALESCE(groups.item_id, 0)) * COALESCE(groups.count, 1)), 0)::bigint AS count,
-->   max(groups.max)
--> FROM (
-->   SELECT v.client_id, v.item_id, count(*), max(v.day)
-->   FROM visit v
-->   WHERE v.is_paid
-->   GROUP BY v.client_id, v.item_id
--> ) groups
--> RIGHT JOIN client c ON c.id = groups.client_id
--> WHERE groups.item_id IS NULL

-- A look-up is joined first.
SELECT v.day, i.name, sum(s.price) FROM sale s, item i, visit v WHERE i.id = s.item_id AND i.size > 0 AND v.client_id = s.client_id GROUP BY 1, 2
--> SELECT v.day, groups.name, sum(groups.sum)
--> FROM (
-->   SELECT s.client_id, i.name, sum(s.price)
-->   FROM sale s, item i
-->   WHERE i.id = s.item_id
-->     AND i.size > 0
-->   GROUP BY s.client_id, i.name
--> ) groups,
-->   visit v
--> WHERE v.client_id = groups.client_id
--> GROUP BY v.day, groups.name
--> (and 2 more)

SELECT DISTINCT c.name, v.day FROM client c JOIN visit v ON v.client_id = c.id
--> SELECT DISTINCT c.name, groups.day
--> FROM client c
--> JOIN (
-->   SELECT v.client_id, v.day
-->   FROM visit v
-->   GROUP BY v.client_id, v.day
--> ) groups ON groups.client_id = c.id

-- A division stays above the join, which may drop the zeros.
SELECT sum(6 / s.item_id) FROM sale s JOIN item i ON i.id = s.item_id WHERE i.id > 0
--> SELECT sum((6 / groups.item_id)::numeric * groups.count)::bigint AS sum
--> FROM (SELECT s.item_id, count(*) FROM sale s GROUP BY s.item_id) groups
--> JOIN item i ON i.id = groups.item_id
--> WHERE i.id > 0

SELECT sum(i.weight) FROM item i JOIN sale s ON s.item_id = i.id
--> no match

SELECT DISTINCT count(*) OVER () FROM client c JOIN visit v ON v.client_id = c.id
--> no match
