-- Runs on each new connection. PgBouncer would refuse these as startup options. What the URL's own `options`
-- set is left alone.
--
-- A statement is planned once for each connection, often while its table is still empty. Left to itself the
-- planner then scans the table, and keeps to that while the table grows. The timeout frees the locks of a
-- frozen instance in less than a step's deadline.
SELECT set_config(name, value, false)
FROM (VALUES ('plan_cache_mode', 'force_generic_plan'),
             ('enable_seqscan', 'off'),
             ('enable_bitmapscan', 'off'),
             ('enable_hashjoin', 'off'),
             ('enable_mergejoin', 'off'),
             ('random_page_cost', '1.1'),
             ('jit', 'off'),
             ('idle_in_transaction_session_timeout', '8s')) wanted (name, value)
WHERE name NOT IN (SELECT name FROM pg_settings WHERE source = 'client');
