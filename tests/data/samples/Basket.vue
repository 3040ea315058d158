<template>
  <div class="basket" :class="{ empty: !items.length }">
    <p v-if="!items.length">It's empty.</p>
    <basket-row
      v-for="item in items"
      :key="item.id"
      @remove="remove(item)"
    />
  </div>
</template>

<script>
export default {
  props: ['items'],
  methods: {
    remove(item) {
      this.$emit('remove', item.id)
    }
  }
}
</script>

<style scoped>
.empty {
  opacity: 0.5;
}
</style>
