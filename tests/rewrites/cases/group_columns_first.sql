SELECT to_char(day, 'YYYY'), count(*), avg(item_id), max(client_id) FILTER (WHERE is_paid) FROM visit GROUP BY 1 HAVING sum(client_id) > 1
--> SELECT to_char(by_column.day, 'YYYY'),
-->   COALESCE(sum(by_column.count), 0)::bigint AS count,
-->   sum(by_column.sum)::numeric / COALESCE(sum(by_column.count_2), 0)::bigint AS avg,
-->   max(by_column.max)
--> FROM (
-->   SELECT visit.day, count(*), sum(visit.item_id), count(visit.item_id) AS count_2,
-->     max(visit.client_id) FILTER (WHERE visit.is_paid), sum(visit.client_id) AS sum_2
-->   FROM visit
-->   GROUP BY visit.day
--> ) by_column
--> GROUP BY 1
--> HAVING sum(by_column.sum_2)::bigint > 1

SELECT s.quantity / 2, i.name, sum(s.price), count(i.size) FROM sale s LEFT JOIN item i ON i.id = s.item_id GROUP BY 1, 2
--> SELECT by_column.quantity / 2, by_column.name, sum(by_column.sum),
-->   COALESCE(sum(by_column.count), 0)::bigint AS count
--> FROM (
-->   SELECT s.quantity, i.name, sum(s.price), count(i.size)
-->   FROM sale s
-->   LEFT JOIN item i ON i.id = s.item_id
-->   GROUP BY s.quantity, i.name
--> ) by_column
--> GROUP BY 1, by_column.name

SELECT id / 2, count(*) FROM sale GROUP BY 1
--> no match

SELECT size / 2, sum(weight) FROM item GROUP BY 1
--> no match

SELECT size / 2, count(DISTINCT name) FROM item GROUP BY 1
--> no match

SELECT c.name, v.item_id / 2, count(*) FROM client c, visit v GROUP BY c.id, 2
--> no match

SELECT client_id, item_id, grouping(item_id), count(*), sum(client_id) FROM sale GROUP BY ROLLUP (client_id, item_id)
--> SELECT by_column.client_id, by_column.item_id, GROUPING(by_column.item_id),
-->   COALESCE(sum(by_column.count), 0)::bigint AS count, sum(by_column.sum)::bigint AS sum
--> FROM (
-->   SELECT sale.client_id, sale.item_id, count(*), sum(sale.client_id)
-->   FROM sale
-->   GROUP BY sale.client_id, sale.item_id
--> ) by_column
--> GROUP BY ROLLUP (by_column.client_id, by_column.item_id)
