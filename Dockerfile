FROM python:3.14-slim AS build
COPY . /source
RUN python -m venv /opt/agreegate \
    && /opt/agreegate/bin/pip install --no-cache-dir --only-binary :all: --constraint /source/constraints.txt /source

FROM python:3.14-slim
RUN useradd --uid 10001 --home-dir /data --create-home agreegate
COPY --from=build /opt/agreegate /opt/agreegate
ENV PATH=/opt/agreegate/bin:$PATH
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["agreegate", "serve", "--host", "0.0.0.0"]
