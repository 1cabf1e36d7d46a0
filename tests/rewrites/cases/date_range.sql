SELECT id FROM sale WHERE paid::date BETWEEN date '2020-02-29' AND date '2020-03-01'
--> SELECT id
--> FROM sale
--> WHERE paid::date BETWEEN '2020-02-29'::date AND '2020-03-01'::date
-->   AND paid >= '2020-02-29'::date::timestamp::timestamptz - '25 hours'::interval
-->   AND paid <= ('2020-03-01'::date::timestamp + '24 hours'::interval)::timestamptz

SELECT id FROM sale WHERE (paid AT TIME ZONE 'UTC')::date = '2020-03-01'
--> SELECT id
--> FROM sale
--> WHERE (paid AT TIME ZONE 'UTC')::date = '2020-03-01'
-->   AND paid >= '2020-03-01'::date::timestamp AT TIME ZONE 'UTC'
-->   AND paid <= ('2020-03-01'::date::timestamp + '24 hours'::interval) AT TIME ZONE 'UTC'

SELECT id FROM sale WHERE date_trunc('month', paid AT TIME ZONE 'Asia/Tokyo') = '2020-03-01'
--> SELECT id
--> FROM sale
--> WHERE date_trunc('month', paid AT TIME ZONE 'Asia/Tokyo') = '2020-03-01'
-->   AND paid >= '2020-03-01'::timestamp AT TIME ZONE 'Asia/Tokyo' - '25 hours'::interval
-->   AND paid <= ('2020-03-01'::timestamp + '744 hours'::interval) AT TIME ZONE 'Asia/Tokyo' + '25 hours'::interval

SELECT id FROM client WHERE extract(year FROM joined) = 2020
--> SELECT id
--> FROM client
--> WHERE EXTRACT(year FROM joined) = 2020
-->   AND joined >= '2020-01-01'::timestamp
-->   AND joined <= '2021-01-01'::timestamp

SELECT v.day, s.id FROM visit v LEFT JOIN sale s ON date_trunc('day', s.paid)::date = v.day
--> SELECT v.day, s.id
--> FROM visit v
--> LEFT JOIN sale s ON date_trunc('day', s.paid)::date = v.day AND s.paid >= CASE WHEN v.day BETWEEN '0001-01-01' AND '9999-01-01' THEN v.day::timestamp::timestamptz - '25 hours'::interval ELSE '-infinity' END AND s.paid <= CASE WHEN v.day BETWEEN '0001-01-01' AND '9999-01-01' THEN (v.day::timestamp + '24 hours'::interval)::timestamptz ELSE 'infinity' END

SELECT id FROM client WHERE extract(month FROM joined) = 3
--> no match

SELECT id FROM sale WHERE paid::date <> '2020-03-01'
--> no match

SELECT id FROM sale WHERE paid::timestamp(0) >= '2020-03-01'
--> no match

SELECT id FROM sale WHERE paid::date = '2020-03-01' OR id = 1
--> SELECT id
--> FROM sale
--> WHERE (paid::date = '2020-03-01' AND paid >= '2020-03-01'::date::timestamp::timestamptz - '25 hours'::interval AND paid <= ('2020-03-01'::date::timestamp + '24 hours'::interval)::timestamptz) OR id = 1

SELECT id FROM sale WHERE paid >= '2020-03-01'
--> no match

SELECT id FROM sale WHERE paid::date = '2020-03-01' OR (quantity = 1 AND paid::date IN ('2020-02-29', '2020-03-29'))
--> SELECT id
--> FROM sale
--> WHERE (paid::date = '2020-03-01' AND paid >= '2020-03-01'::date::timestamp::timestamptz - '25 hours'::interval AND paid <= ('2020-03-01'::date::timestamp + '24 hours'::interval)::timestamptz) OR (quantity = 1 AND paid::date IN ('2020-02-29', '2020-03-29') AND ((paid >= '2020-02-29'::date::timestamp::timestamptz - '25 hours'::interval AND paid <= ('2020-02-29'::date::timestamp + '24 hours'::interval)::timestamptz) OR (paid >= '2020-03-29'::date::timestamp::timestamptz - '25 hours'::interval AND paid <= ('2020-03-29'::date::timestamp + '24 hours'::interval)::timestamptz)))

SELECT day FROM visit WHERE extract(year FROM day) = 2020 AND extract(month FROM day) = 12
--> SELECT day
--> FROM visit
--> WHERE EXTRACT(year FROM day) = 2020
-->   AND day >= '2020-12-01'::timestamp
-->   AND day <= '2021-01-01'::timestamp
-->   AND EXTRACT(month FROM day) = 12

SELECT id FROM sale WHERE extract(epoch FROM paid)::bigint >= 1583020800
--> SELECT id
--> FROM sale
--> WHERE EXTRACT(epoch FROM paid)::bigint >= 1583020800
-->   AND paid >= pg_catalog.to_timestamp(1583020800) - '1 hours'::interval

SELECT id FROM sale WHERE NOT (paid::date = '2020-03-01' OR quantity = 1)
--> no match

WITH daily AS (SELECT paid::date AS day, count(*) FROM sale GROUP BY 1) SELECT * FROM daily WHERE day >= '2020-03-01'
--> WITH daily AS (
-->   SELECT sale.paid::date AS day, count(*)
-->   FROM sale
-->   WHERE sale.paid >= '2020-03-01'::date::timestamp::timestamptz - '25 hours'::interval
-->   GROUP BY 1
--> )
--> SELECT *
--> FROM daily
--> WHERE daily.day >= '2020-03-01'

SELECT * FROM (SELECT paid::date AS day, count(*) OVER () FROM sale) numbered WHERE day >= '2020-03-01'
--> no match

SELECT s.id FROM sale s JOIN visit v ON extract(year FROM s.paid) = extract(year FROM v.day) - v.client_id
--> SELECT s.id
--> FROM sale s
--> JOIN visit v ON EXTRACT(year FROM s.paid) = EXTRACT(year FROM v.day) - v.client_id AND s.paid >= CASE WHEN (EXTRACT(year FROM v.day) - v.client_id)::numeric BETWEEN 1 AND 9998 THEN pg_catalog.make_date(pg_catalog.floor((EXTRACT(year FROM v.day) - v.client_id)::numeric)::int4, 1, 1)::timestamp::timestamptz - '25 hours'::interval ELSE '-infinity' END AND s.paid <= CASE WHEN (EXTRACT(year FROM v.day) - v.client_id)::numeric BETWEEN 1 AND 9998 THEN pg_catalog.make_date(pg_catalog.floor((EXTRACT(year FROM v.day) - v.client_id)::numeric)::int4 + 1, 1, 1)::timestamp::timestamptz ELSE 'infinity' END

SELECT id FROM sale WHERE date_part('year', paid) <= '2020'
--> SELECT id
--> FROM sale
--> WHERE date_part('year', paid) <= '2020'
-->   AND paid <= CASE WHEN '2020'::numeric BETWEEN 1 AND 9998 THEN pg_catalog.make_date(pg_catalog.floor('2020'::numeric)::int4 + 1, 1, 1)::timestamp::timestamptz ELSE 'infinity' END

-- Shifts. Months differ in length, and so widen the range.
SELECT id FROM sale WHERE (paid + interval '8 hours')::date = '2020-03-01'
--> SELECT id
--> FROM sale
--> WHERE (paid + '8 hours'::interval)::date = '2020-03-01'
-->   AND paid >= '2020-03-01'::date::timestamp::timestamptz - '25 hours'::interval - '8 hours'::interval - '50 hours'::interval
-->   AND paid <= ('2020-03-01'::date::timestamp + '24 hours'::interval)::timestamptz - '8 hours'::interval + '50 hours'::interval

SELECT id FROM client WHERE joined + interval '1 month' > '2020-03-29'
--> SELECT id
--> FROM client
--> WHERE joined + '1 month'::interval > '2020-03-29'
-->   AND joined >= '2020-03-29'::timestamp - '1 month'::interval - '192 hours'::interval

SELECT id FROM client WHERE date '2020-03-02' - joined < 7
--> SELECT id
--> FROM client
--> WHERE '2020-03-02'::date - joined < 7
-->   AND joined >= '2020-03-02'::date::timestamp - 7 * '1 day'::interval

-- In a comparison of intervals, a month has 30 days.
SELECT id FROM sale WHERE timestamptz '2020-03-01' - paid < interval '2 years'
--> no match

SELECT id FROM client WHERE joined + score > '2020-03-01'
--> no match
