# Build from the root of the repository.
FROM python:3.15-slim
COPY pyproject.toml README.md requirements.txt /package/
COPY src /package/src
RUN pip install --no-cache-dir -c /package/requirements.txt '/package[postgres,durable]' \
    && useradd --create-home app
USER app
WORKDIR /home/app
RUN mkdir reports
COPY examples/support_desk/*.py examples/support_desk/shop.yaml ./
EXPOSE 8000
CMD ["agency-swarm", "serve", "app.py:app"]
