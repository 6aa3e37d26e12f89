FROM python:3.11-slim-bookworm AS build
WORKDIR /source
RUN python -m venv /opt/memobase
COPY requirements.txt constraints.txt ./
RUN /opt/memobase/bin/pip install --no-cache-dir --requirement requirements.txt --constraint constraints.txt
COPY . .
RUN /opt/memobase/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim-bookworm
RUN useradd --uid 1000 --create-home memobase && install -d -o memobase -m 0700 /data
COPY --from=build /opt/memobase /opt/memobase
ENV PATH=/opt/memobase/bin:$PATH MEMOBASE_DATA_DIR=/data
USER 1000
WORKDIR /home/memobase
# PostgreSQL and the embedding model go into the image, so that a container starts without a network.
RUN memobase download
VOLUME /data
EXPOSE 8019
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8019/readyz', timeout=5)"]
ENTRYPOINT ["memobase"]
CMD ["serve", "--host", "0.0.0.0"]
