SELECT DISTINCT client_id FROM sale
--> SELECT DISTINCT first.client_id
--> FROM (
-->   WITH RECURSIVE steps AS (
-->     (
-->       SELECT sale.client_id
-->       FROM sale
-->       ORDER BY sale.client_id
-->       LIMIT 1
-->     )
-->     UNION ALL
-->     SELECT (
-->         SELECT sale_1.client_id
-->         FROM sale sale_1
-->         WHERE sale_1.client_id > steps.client_id
-->         ORDER BY sale_1.client_id
-->         LIMIT 1
-->       ) AS client_id
-->     FROM steps
-->     WHERE steps.client_id IS NOT NULL
-->   )
-->   SELECT steps_1.client_id
-->   FROM steps steps_1
--> ) each,
-->   LATERAL (
-->   SELECT sale_2.client_id
-->   FROM sale sale_2
-->   WHERE sale_2.client_id = each.client_id
-->   LIMIT 1
--> ) first

SELECT DISTINCT ON (client_id) client_id, paid, id FROM sale WHERE quantity > 0 ORDER BY client_id, paid DESC
--> SELECT DISTINCT ON (first.client_id) first.client_id, first.paid, first.id
--> FROM (
-->   WITH RECURSIVE steps AS (
-->     (
-->       SELECT sale.client_id
-->       FROM sale
-->       ORDER BY sale.client_id
-->       LIMIT 1
-->     )
-->     UNION ALL
-->     SELECT (
-->         SELECT sale_1.client_id
-->         FROM sale sale_1
-->         WHERE sale_1.client_id > steps.client_id
-->         ORDER BY sale_1.client_id
-->         LIMIT 1
-->       ) AS client_id
-->     FROM steps
-->     WHERE steps.client_id IS NOT NULL
-->   )
-->   SELECT steps_1.client_id
-->   FROM steps steps_1
--> ) each,
-->   LATERAL (
-->   SELECT sale_2.client_id, sale_2.paid, sale_2.id
-->   FROM sale sale_2
-->   WHERE sale_2.quantity > 0
-->     AND sale_2.client_id = each.client_id
-->   ORDER BY sale_2.paid DESC
-->   LIMIT 1
--> ) first
--> ORDER BY first.client_id, first.paid DESC

SELECT item_id, max(paid) FROM sale WHERE item_id > 0 GROUP BY item_id
--> SELECT first.item_id, max(first.paid)
--> FROM (
-->   WITH RECURSIVE steps AS (
-->     (SELECT sale.item_id FROM sale ORDER BY sale.item_id LIMIT 1)
-->     UNION ALL
-->     SELECT (
-->         SELECT sale_1.item_id
-->         FROM sale sale_1
-->         WHERE sale_1.item_id > steps.item_id
-->         ORDER BY sale_1.item_id
-->         LIMIT 1
-->       ) AS item_id
-->     FROM steps
-->     WHERE steps.item_id IS NOT NULL
-->   )
-->   SELECT steps_1.item_id
-->   FROM steps steps_1
--> ) each,
-->   LATERAL (
-->   SELECT sale_2.item_id, sale_2.paid
-->   FROM sale sale_2
-->   WHERE sale_2.item_id > 0
-->     AND sale_2.item_id = each.item_id
-->   ORDER BY sale_2.paid DESC NULLS LAST
-->   LIMIT 1
--> ) first
--> GROUP BY first.item_id

WITH x AS (SELECT id, row_number() OVER (PARTITION BY client_id ORDER BY id) AS n FROM sale) SELECT * FROM x WHERE n <= 2
--> WITH x AS (
-->   SELECT first.id, row_number() OVER (PARTITION BY first.client_id ORDER BY first.id) AS n
-->   FROM (
-->     WITH RECURSIVE steps AS (
-->       (
-->         SELECT sale.client_id
-->         FROM sale
-->         ORDER BY sale.client_id
-->         LIMIT 1
-->       )
-->       UNION ALL
-->       SELECT (
-->           SELECT sale_1.client_id
-->           FROM sale sale_1
-->           WHERE sale_1.client_id > steps.client_id
-->           ORDER BY sale_1.client_id
-->           LIMIT 1
-->         ) AS client_id
-->       FROM steps
-->       WHERE steps.client_id IS NOT NULL
-->     )
-->     SELECT steps_1.client_id
-->     FROM steps steps_1
-->   ) each,
-->     LATERAL (
-->     SELECT sale_2.id, sale_2.client_id
-->     FROM sale sale_2
-->     WHERE sale_2.client_id = each.client_id
-->     ORDER BY sale_2.id
-->     LIMIT 2
-->   ) first
--> )
--> SELECT *
--> FROM x
--> WHERE x.n <= 2

SELECT DISTINCT item_id FROM sale
--> no match

SELECT DISTINCT quantity FROM sale
--> no match

SELECT client_id, min(paid), max(paid) FROM sale GROUP BY client_id
--> no match

SELECT client_id, count(*) FROM sale GROUP BY client_id
--> no match
