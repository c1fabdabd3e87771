# A whole deployment on one machine, with simulated traffic. To look at, not for production.
#   docker compose -f deploy/compose.yaml up --build
name: ccrwatch

x-ccrwatch: &ccrwatch
  build: ..
  environment:
    CCRWATCH_BOOTSTRAP: kafka:19092
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.2.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      start_period: 60s

  init:
    <<: *ccrwatch
    command: [init, --events, payments, --partitions, "6"]
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *ccrwatch
    command: [run]
    restart: unless-stopped
    stop_grace_period: 60s
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 15s
      start_period: 120s
    depends_on:
      init: {condition: service_completed_successfully}

  traffic:
    <<: *ccrwatch
    entrypoint: [with-kernels, /traffic.py]
    command: [--rate, "100"]
    init: true
    volumes: ["./compose/traffic.py:/traffic.py:ro"]
    depends_on:
      init: {condition: service_completed_successfully}

  # `docker compose logs review` shows the link, with its token.
  review:
    <<: *ccrwatch
    command: [review, --listen, "0.0.0.0:8464", --token-only]
    ports: ["127.0.0.1:8464:8464"]
    restart: unless-stopped
    depends_on:
      init: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ccrwatch.json
    volumes:
      - ./compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/ccrwatch.yml:ro
      - ./grafana:/etc/grafana/dashboards:ro

volumes:
  kafka:
