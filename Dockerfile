FROM python:3.11-slim
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY shared shared
COPY services services
RUN pip install --no-cache-dir --constraint constraints.txt '.[onnx,text]' \
    && useradd --system --create-home --uid 10001 fairloop \
    && install --directory --owner fairloop --mode 700 /data
USER fairloop
WORKDIR /home/fairloop
ENV FAIRLOOP_DATA_DIR=/data
EXPOSE 8000
CMD ["fairloop", "gateway", "--host", "0.0.0.0", "--port", "8000"]
